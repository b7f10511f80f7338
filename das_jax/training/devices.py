"""The only module that places work on devices."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

_AXIS = "devices"
_BYTES_AT_ONCE = 1 << 26


@functools.lru_cache(maxsize=16)
def compiled(function: Callable[..., Any], module: Hashable) -> Callable[..., Any]:
    """Jits `function(module, ...)` for inference. The programs of older modules are freed."""
    # An accelerator would otherwise round its products, and answer differently from a CPU.
    return jax.jit(jax.default_matmul_precision("highest")(functools.partial(function, module)))


def data_parallel(step: Callable[..., Any], every_host: bool) -> Callable[..., Any]:
    """Runs `step(state, batch)` on every device, each with the state and its share of the rows.

    The step must give the same results everywhere, which it does by calling `total`. With
    `every_host`, each process gives its own rows, and as many as the others.
    """
    mesh = jax.sharding.Mesh(jax.devices() if every_host else jax.local_devices(), _AXIS)
    whole, by_row = (jax.NamedSharding(mesh, spec) for spec in (jax.P(), jax.P(_AXIS)))
    # This is what `jax.pmap` builds, but pmap caches its programs until the process ends.
    mapped = jax.shard_map(
        step, mesh=mesh, in_specs=(whole.spec, by_row.spec), out_specs=whole.spec, check_vma=False
    )
    jitted = jax.jit(mapped, in_shardings=(whole, by_row), out_shardings=whole, donate_argnums=0)

    def run(state: Any, batch: Any) -> Any:
        if not isinstance(jax.tree.leaves(state)[0], jax.Array):
            # Placed as the step returns it, or the second step would be compiled anew.
            state = jax.make_array_from_process_local_data(whole, state)
        batch = jax.tree.map(_padded_to_devices, batch)
        if not every_host:
            # Among several processes, `jit` does not split NumPy arrays, even over local devices.
            return jitted(
                state, jax.device_put(batch, by_row) if jax.process_count() > 1 else batch
            )
        result = jitted(state, jax.make_array_from_process_local_data(by_row, batch))
        # Between processes, the CPU's collectives can deadlock when several steps are under way.
        return jax.block_until_ready(result) if jax.default_backend() == "cpu" else result

    return run


def from_leader(arrays: Any) -> Any:
    """Broadcasts process 0's arrays bit for bit. All processes give arrays of the same shapes.

    Unlike JAX's `broadcast_one_to_all`, it connects the same group of devices as the step does.
    Left to the first step, that would time out if one process took longer to compile.
    """
    leaves, structure = jax.tree.flatten(jax.tree.map(np.asarray, arrays))
    whole = np.concatenate([leaf.ravel().view(np.uint8) for leaf in leaves])
    summed = jax.pmap(total, _AXIS, out_axes=None)
    for part in np.array_split(whole, 1 + len(whole) // _BYTES_AT_ONCE):
        given = np.zeros((jax.local_device_count(), len(part)), np.uint8)
        given[0] = part * (jax.process_index() == 0)
        part[:] = summed(given)
    parts = np.split(whole, np.cumsum([leaf.nbytes for leaf in leaves]))
    copies = (
        x.view(like.dtype).reshape(like.shape) for like, x in zip(leaves, parts, strict=False)
    )
    return jax.tree.unflatten(structure, copies)


def count() -> int:
    """Counts the devices of all hosts."""
    return jax.device_count()


def total(tree: Any) -> Any:
    """The sum over devices, inside a `data_parallel` step."""
    return tree if jax.lax.axis_size(_AXIS) == 1 else jax.lax.psum(tree, _AXIS)  # That would copy.


def _padded_to_devices(rows: np.ndarray) -> np.ndarray:
    """Adds rows of zeros, which have weight 0, until the devices get as many each."""
    missing = -len(rows) % jax.local_device_count()
    return np.pad(rows, [(0, missing), *[(0, 0)] * (rows.ndim - 1)]) if missing else rows
