"""Keeping compiled code between runs of the command."""

import os
from contextlib import suppress

import platformdirs

_MOST_BYTES = 500_000_000
_WORTH_KEEPING = 0.05  # Seconds of compilation.


def keep_compiled_code() -> None:
    """Point JAX, here and in any workers, at a private cache, unless the user has chosen for it."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with suppress(OSError):  # A cluster's home may be read-only, and the cache is only a saving.
        folder = platformdirs.user_cache_path("sounding")
        # Forcing can be compiled into a model, so no one else may read it.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MOST_BYTES))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", str(_WORTH_KEEPING))
