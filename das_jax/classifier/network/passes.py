"""The network's compiled passes, over any number of texts of any length.

A pass takes one padded batch, and gives arrays by text [B, ...] and arrays by position [B, T].
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from das_jax.classifier.term import MEAN
from das_jax.models.network import Network
from das_jax.models.reading import Reading, read
from das_jax.text.batches import Inputs, Padded, batched
from das_jax.training import devices

_INTEGRATION_STEPS = 16

Results = tuple[Sequence[Any], Sequence[Any]]  # By text, and by position.
Pass = Callable[..., Results]


class Inspected(NamedTuple):
    """What a network does with the impermissible tokens, with one row a text."""

    logits: Any
    muted_logits: Any  # With no attention on them.
    mass: Any  # [texts, heads]: the attention on them.
    norms: Any  # [texts, 2]: the summed norms of the other tokens' vectors, and of theirs.


def logits(module: Network, params: Any, batch: Padded) -> Results:
    """Computes the logits."""
    vectors, forward = _embedded(module, params, batch)
    return [forward(vectors).logits], []


def inspect(module: Network, params: Any, batch: Padded, label: jax.Array) -> Results:
    """Computes `Inspected` for each text's `label`, or where that is -1 for the predicted one."""
    from das_jax.models import losses  # It imports Optax, which prediction does without.

    vectors, forward = _embedded(module, params, batch)
    plain, muted = (forward(vectors, muted=x).logits for x in (False, True))  # XLA shares the work.
    shown = forward(vectors, label=jnp.where(label < 0, plain.argmax(-1), label)).shown
    groups = jnp.stack([batch.mask & ~batch.marked, batch.marked], axis=-1)
    norms = (jnp.linalg.norm(vectors, axis=-1, keepdims=True) * groups).sum(1)
    return Inspected(plain, muted, losses.attention_mass(shown.weights, batch.marked), norms), []


def split(module: Network, params: Any, batch: Padded, label: Any, against: Any) -> Results:
    """Computes logits and pooled states by text, and evidence and attention by position."""
    vectors, forward = _embedded(module, params, batch)
    direction = _direction(label, against, module.labels)
    found, evidence, pooled, shown = forward(vectors, label=label, direction=direction)
    if evidence is None:
        slope = jax.grad(lambda v: (forward(v).logits * direction).sum())(vectors)
        evidence = (slope * vectors).sum(-1)
    return [found, pooled], [evidence, shown.weights.mean(-1)]


def integrate(module: Network, params: Any, batch: Padded, label: Any, against: Any) -> Results:
    """Computes the change from zero vectors, gradient x input, and integrated gradients."""
    vectors, forward = _embedded(module, params, batch)
    direction = _direction(label, against, module.labels)

    def at(share: jax.Array) -> tuple[jax.Array, jax.Array]:
        values, pull_back = jax.vjp(
            lambda v: (forward(v).logits * direction).sum(-1), share * vectors
        )
        return values, (pull_back(jnp.ones_like(values))[0] * vectors).sum(-1)

    nodes, weights = np.polynomial.legendre.leggauss(_INTEGRATION_STEPS)
    values, slopes = jax.lax.map(at, jnp.array([0, *(nodes + 1) / 2, 1]))
    return [values[-1] - values[0]], [slopes[-1], jnp.tensordot(weights / 2, slopes[1:-1], 1)]


def _embedded(
    module: Network, params: Any, batch: Padded
) -> tuple[jax.Array, Callable[..., Reading]]:
    """The batch's word vectors, and the rest of the forward pass as a function of them."""
    rows = len(batch.mask)
    unasked: Any = {"label": jnp.zeros(rows, int), "direction": jnp.zeros((rows, module.labels))}
    forward = functools.partial(
        read, module, params, mask=batch.mask, marked=batch.marked, **unasked
    )
    return module.bind({"params": params}).embed(batch.pieces), forward


def _direction(label: jax.Array, against: jax.Array, labels: int) -> jax.Array:
    """[B, M]: the vector whose product with the logits is the contrast."""
    rivals = jnp.where(against[:, None] == MEAN, 1 / labels, jax.nn.one_hot(against, labels))
    return jax.nn.one_hot(label, labels) - rivals


def run(
    function: Pass, module: Network, params: Any, inputs: Inputs, edges: np.ndarray, *by_text: Any
) -> Results:
    """Runs a pass in length buckets with these `edges`. Its results are in the inputs' order."""
    compiled, count = devices.compiled(function, module), len(inputs.bounds) - 1
    if not count:  # An empty text gives the results' shapes.
        inputs = inputs._replace(bounds=np.zeros(2, int))
    started = []  # Every batch is started before any result is waited for.
    for slot, at, batch in batched(inputs, edges):
        own = (np.resize(x[slot.texts[:count]], slot.rows) for x in by_text)
        started.append((slot.texts, at, compiled(params, batch, *own)))
    first_rows, first_positions = started[0][2]
    rows = [np.zeros((len(inputs.bounds) - 1, *x.shape[1:]), x.dtype) for x in first_rows]
    positions = np.zeros((len(first_positions), len(inputs.pieces) + 1), np.float32)
    for texts, at, (of_texts, of_positions) in started:
        for whole, part in zip(rows, of_texts, strict=True):
            whole[texts] = np.asarray(part)[: len(texts)]
        for whole, part in zip(positions, of_positions, strict=True):
            whole[at] = part
    return [whole[:count] for whole in rows], list(positions[:, :-1])
