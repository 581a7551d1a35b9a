import os
import tempfile

import hypothesis

# Tests must neither read nor fill the user's own compile cache.
os.environ.setdefault("JAXBUGS_CACHE", os.path.join(tempfile.gettempdir(), "jaxbugs-test-cache"))
os.environ["MPLBACKEND"] = "agg"

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")
