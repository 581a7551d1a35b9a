"""Keeps compiled programs on disk, so that the next process starts sooner."""

import functools
import os
import platform
from pathlib import Path

import jax
import platformdirs

_MAX_BYTES = 2**29


@functools.cache
def enable() -> None:
    """Turn on JAX's persistent cache, unless the user has set one up, or has set JAXBUGS_CACHE to nothing.

    This makes a folder, so it waits until a model is first bound.
    """
    location = os.environ.get("JAXBUGS_CACHE", platformdirs.user_cache_dir("jaxbugs", appauthor=False))
    if not location or jax.config.jax_compilation_cache_dir:
        return
    # Machines that share a home folder need not share an instruction set.
    folder = Path(location, platform.node())
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _MAX_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
