"""The ways of dealing with a group of discrete states. Each is a module with one `Treatment`, and is listed here."""

from jaxbugs.bugs.treatments import enumeration, gibbs

TREATMENTS = (
    enumeration.TREATMENT,
    gibbs.TREATMENT,
)
