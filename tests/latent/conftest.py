import pytest

from jaxbugs.bugs import compiler
from jaxbugs.bugs.treatments import enumeration, gibbs


@pytest.fixture
def no_closed_form(monkeypatch):
    """Counts are summed over windows even where they need not be, since those cases have simple exact answers."""
    monkeypatch.setattr(compiler, "TREATMENTS", (enumeration.TREATMENT, gibbs.TREATMENT))
