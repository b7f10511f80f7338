"""The only module that places work on devices."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

_AXIS = "devices"
_BYTES_AT_ONCE = 1 << 26


def data_parallel(step: Callable[..., Any], every_host: bool) -> Callable[..., Any]:
    """Runs `step(state, batch)` on every device, each with the state and its share of the rows.

    The step must give the same results everywhere, which it does by calling `total`. With
    `every_host`, each process gives its own rows, and as many as the others.
    """
    mapped = jax.pmap(
        step,
        _AXIS,
        in_axes=(None, 0),
        out_axes=None,
        devices=None if every_host else jax.local_devices(),
        donate_argnums=0,
    )
    # Between processes, the CPU's collectives can deadlock when several steps are under way.
    one_at_a_time = every_host and jax.default_backend() == "cpu"

    def run(state: Any, batch: Any) -> Any:
        result = mapped(state, jax.tree.map(_shares, batch))
        return jax.block_until_ready(result) if one_at_a_time else result

    return run


def from_leader(arrays: Any) -> Any:
    """Process 0's arrays, bit for bit, on every process. All give arrays of the same shapes.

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
    """Over all hosts."""
    return jax.device_count()


def total(tree: Any) -> Any:
    """The sum over devices, inside a `data_parallel` step."""
    return jax.lax.psum(tree, _AXIS)


def _shares(rows: np.ndarray) -> np.ndarray:
    """Adds rows of zeros, which have weight 0, until the devices get as many each."""
    local = jax.local_device_count()
    if missing := -len(rows) % local:
        rows = np.concatenate([rows, np.zeros((missing, *rows.shape[1:]), rows.dtype)])
    return rows.reshape(local, -1, *rows.shape[1:])
