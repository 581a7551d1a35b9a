import gc
import os
import tempfile

import hypothesis
import jax

# Tests must neither read nor fill the user's own compile cache.
os.environ.setdefault("JAXBUGS_CACHE", os.path.join(tempfile.gettempdir(), "jaxbugs-test-cache"))
os.environ["MPLBACKEND"] = "agg"

# Most of the suite's time goes on compiling programs that then run for milliseconds, with every core already in use.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1",
)
if os.environ["JAXBUGS_CACHE"]:  # with a limit on its size, JAX would read through the whole cache at every write
    jax.config.update("jax_compilation_cache_dir", os.path.join(os.environ["JAXBUGS_CACHE"], "tests"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
gc.set_threshold(100_000)  # each collection goes over all of JAX's caches

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")
