"""The SVM of a corpus that liblinear cannot hold, by its method: dual coordinate descent.

Rows are read a part at a time, and each visit serves all labels.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from das_jax.support import parallel
from das_jax.text import batches

PASSES = 4
_PART_VALUES = 1 << 20
_CALL_ROWS, _CALL_VALUES = 256, 1 << 16


class Visited(NamedTuple):
    """The solution just after a part of the rows was visited."""

    rows: np.ndarray
    left_out_logits: np.ndarray  # [rows, labels], without each row's own pull on the weights.
    weights: np.ndarray  # [columns, labels]
    bias: np.ndarray


def _visit(model: tuple[jax.Array, jax.Array], rows: Any) -> Any:
    """The weights and the bias are the sum over rows of dual * sign * (features, 1)."""

    def step(model: tuple[jax.Array, jax.Array], row: Any) -> Any:
        (weights, bias), (columns, values, sign, cost, weight, dual) = model, row
        sign = (weight > 0) * sign
        ridge = 0.5 / (cost * jnp.maximum(weight, 1e-9))
        held = weights.at[columns].get(mode="promise_in_bounds")
        logits = (held * values[:, None]).sum(0) + bias
        # The features have length 1, and the bias is one more.
        new = jnp.maximum(dual - (sign * logits - 1 + ridge * dual) / (2 + ridge), 0)
        pull = (new - dual) * sign
        weights = weights.at[columns].add(values[:, None] * pull, mode="promise_in_bounds")
        return (weights, bias + pull), (new, logits - dual * sign)

    return jax.lax.scan(step, model, rows)


def descend(
    features: Callable[[np.ndarray], scipy.sparse.csr_array],
    signs_and_costs: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    row_weights: np.ndarray,
    shape: tuple[int, int, float],
    seed: int,
) -> Iterator[Visited]:
    """Yields the solution after each part of the last pass. Their mean is steadier than any one.

    `signs_and_costs` gives, for some rows, the side that each is on and its weight in each label's
    problem [rows, labels]. `shape` has the numbers of columns and of labels, and about how many
    values all rows have.
    """
    rng, labels = np.random.default_rng(seed), shape[1]
    parts = np.array_split(rng.permutation(len(row_weights)), int(1 + shape[2] // _PART_VALUES))
    duals = [scipy.sparse.csr_array((len(rows), labels), dtype=np.float32) for rows in parts]
    device = None
    with contextlib.suppress(RuntimeError):  # One row at a time is no work for an accelerator.
        device = jax.local_devices(backend="cpu")[0]
    start = np.zeros((shape[0], labels), np.float32), np.zeros(labels, np.float32)
    model = jax.device_put(start, device)
    # A new function each time, so that its programs are freed with it.
    visit = jax.jit(functools.partial(_visit), donate_argnums=0)
    for remaining in parallel.shown(range(PASSES)[::-1], "N-gram term", "passes"):
        order = rng.permutation(len(parts))
        read = parallel.in_threads(lambda part: features(parts[part]), order, threads=1)
        for part, matrix in zip(order, read, strict=True):
            rows, dual = parts[part], duals[part].toarray()
            columns, values = batches.padded(matrix.indices), batches.padded(matrix.data)
            lengths, left_out = np.diff(matrix.indptr), np.empty_like(dual)
            most = _CALL_ROWS, _CALL_VALUES
            slots = list(batches.plan(lengths, rng.permutation(len(rows)), batches.LENGTHS, *most))
            for slot in map(slots.__getitem__, rng.permutation(len(slots))):
                at, _ = batches.positions(matrix.indptr, slot)
                own = np.resize(slot.texts, slot.rows)
                real = np.arange(slot.rows) < len(slot.texts)
                given = (
                    columns[at],
                    values[at],
                    *(x.astype(np.float32) for x in signs_and_costs(rows[own])),
                    real * row_weights[rows[own]],
                    dual[own],
                )
                model, found = visit(model, given)
                dual[slot.texts], left_out[slot.texts] = (np.asarray(x)[real] for x in found)
            duals[part] = scipy.sparse.csr_array(dual)  # Most rows are clear of most margins.
            if not remaining:
                yield Visited(rows, left_out, *(np.array(x) for x in model))
