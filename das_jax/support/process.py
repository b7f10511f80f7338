"""Process-wide settings that make JAX quick on a CPU."""

import contextlib
import ctypes
import functools
import platform

import jax

from das_jax.support import files

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


@functools.cache
def use_compilation_cache() -> None:
    """Keeps compiled programs between processes, unless the user has set up a cache already."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError):  # A read-only home only costs time.
            folder = files.cache_folder("compiled")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.03)


@functools.cache
def keep_freed_memory() -> None:
    """XLA allocates its scratch space anew at each step, and glibc would fault it in each time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 1 << 30)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def prepare_for_training() -> None:
    keep_freed_memory()
    use_compilation_cache()
    # pmap never lets go of an earlier fit's steps, and some forty fits' worth crash the process.
    jax.clear_caches()
