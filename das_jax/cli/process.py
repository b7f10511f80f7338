"""Process-wide settings that make JAX quick on a CPU. The library never applies them itself."""

import contextlib
import ctypes
import logging
import os
import platform
import sys

from das_jax.support import files, limits

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
CACHE, _LEAST_SECONDS = "JAX_COMPILATION_CACHE_DIR", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"


def use_compilation_cache() -> None:
    """Keeps compiled programs between processes, unless the user has set up a cache already."""
    jax = sys.modules.get("jax")  # Not imported here, as a command may never need it.
    if jax.config.values[CACHE.lower()] is None if jax else CACHE not in os.environ:
        with contextlib.suppress(OSError):  # A read-only home only costs time.
            folder = files.cache_folder("compiled")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Not JAX's own bound, which stops caching once a killed process has left half an entry.
            files.trim(folder, limits.COMPILED_BYTES)
            for name, value in (CACHE, str(folder)), (_LEAST_SECONDS, 0.03):
                if jax:
                    jax.config.update(name.lower(), value)
                else:
                    os.environ[name] = str(value)


def keep_freed_memory() -> None:
    """Stops glibc from returning freed memory, which XLA would fault in again at each step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 1 << 30)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def tune() -> None:
    """Applies all the settings. A program that owns its process calls this once, at its start."""
    keep_freed_memory()
    use_compilation_cache()
    # Orbax logs each draft that it removes, and a traceback for each error that it also raises.
    logging.getLogger("absl").setLevel(logging.CRITICAL)
