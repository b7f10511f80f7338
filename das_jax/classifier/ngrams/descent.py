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


def _visit(model: tuple[jax.Array, jax.Array], costs: jax.Array, rows: Any) -> Any:
    """The weights and the bias are the sum over rows of dual * sign * (features, 1)."""

    def step(model: tuple[jax.Array, jax.Array], row: Any) -> Any:
        (weights, bias), (columns, values, label, weight, dual) = model, row
        sign = (weight > 0) * (2 * jax.nn.one_hot(label, len(bias)) - 1)
        ridge = 0.5 / (costs[label] * jnp.maximum(weight, 1e-9))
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
    gold: np.ndarray,
    row_weights: np.ndarray,
    costs: np.ndarray,
    shape: tuple[int, float],
    seed: int,
) -> Iterator[Visited]:
    """Yields the solution after each part of the last pass. Their mean is steadier than any one.

    `costs[i, j]` weighs a row of label `i` in the problem of label `j`. `shape` has the number of
    columns, and about how many values all rows have.
    """
    rng, labels = np.random.default_rng(seed), len(costs)
    parts = np.array_split(rng.permutation(len(gold)), int(1 + shape[1] // _PART_VALUES))
    duals = [scipy.sparse.csr_array((len(rows), labels), dtype=np.float32) for rows in parts]
    device = None
    with contextlib.suppress(RuntimeError):  # One row at a time is no work for an accelerator.
        device = jax.local_devices(backend="cpu")[0]
    start = np.zeros((shape[0], labels), np.float32), np.zeros(labels, np.float32)
    model, costs = jax.device_put((start, costs.astype(np.float32)), device)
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
                    gold[rows[own]],
                    real * row_weights[rows[own]],
                    dual[own],
                )
                model, found = visit(model, costs, given)
                dual[slot.texts], left_out[slot.texts] = (np.asarray(x)[real] for x in found)
            duals[part] = scipy.sparse.csr_array(dual)  # Most rows are clear of most margins.
            if not remaining:
                yield Visited(rows, left_out, *(np.array(x) for x in model))
