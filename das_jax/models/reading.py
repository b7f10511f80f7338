"""The network's forward pass for inference, in memory that does not grow as tokens times labels."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax.traverse_util import path_aware_map

from das_jax.models.attention import DAS, of_label
from das_jax.models.heads import Output, Shown
from das_jax.models.layers import masked_softmax
from das_jax.models.network import Network

_MOST_VALUES = (
    1 << 23
)  # In one [B, T, M] array. A larger batch is read a block of labels at a time.

# The parameters that have a value for each label, and on which axis.
_LABEL_AXES = {
    ("pooling", "queries"): 0,
    ("pooling", "queries_bias"): 0,
    ("head", "project", "kernel"): 1,
    ("head", "bias"): 0,
    ("head", "Dense_1", "kernel"): 1,
    ("head", "Dense_1", "bias"): 0,
}


class Reading(NamedTuple):
    """The logits, and what is said of each text's chosen label."""

    logits: jax.Array  # [B, M]
    evidence: jax.Array | None  # [B, T], with a linear head: each token's part of `direction`.
    pooled: jax.Array  # [B, D]
    shown: Shown


def read(
    module: Network,
    params: Any,
    vectors: jax.Array,
    mask: jax.Array,
    marked: jax.Array | None,
    label: jax.Array,
    direction: jax.Array,
    muted: bool = False,
) -> Reading:
    """Runs the network from word vectors [B, T, E], for a `label` [B] and a `direction` [B, M]."""
    bound, labels = module.bind({"params": params}), module.labels
    marked = jnp.zeros_like(mask) if marked is None else marked
    states, from_cls = bound.encode(vectors, mask, None, marked, muted)
    given = states, mask, marked if muted else None, from_cls
    size = max(_MOST_VALUES // mask.size, 2)
    if size >= labels:
        return _reduced(bound.classify(*given), label, direction)

    def classify(block: jax.Array, *mean: jax.Array) -> Output:
        def select(path: Any, values: jax.Array) -> jax.Array:
            by_label = path in _LABEL_AXES and values.shape[_LABEL_AXES[path]] == labels
            return values.take(block, _LABEL_AXES[path], mode="clip") if by_label else values

        own = module.clone(labels=size).bind({"params": path_aware_map(select, params)})
        return own.classify(*given, *mean)

    def total(of_block: Any) -> Any:
        def add(sums: Any, block: jax.Array) -> tuple[Any, None]:
            return jax.tree.map(jnp.add, sums, jax.checkpoint(of_block)(block)), None

        blocks = jnp.arange(labels + -labels % size).reshape(-1, size)
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_block, blocks[0]))
        return jax.lax.scan(add, zeros, blocks)[0]

    def biased(block: jax.Array) -> jax.Array:
        scores: Any = classify(block).attention.supervised
        weights = masked_softmax(scores, mask[..., None])
        return weights @ (block < labels)[:, None] / labels

    mean = [total(biased)] if isinstance(bound.pooling, DAS) else []

    def reading(block: jax.Array) -> Reading:
        towards = direction.take(block, 1, mode="fill", fill_value=0)
        found = _reduced(classify(block, *mean), label % size, towards)
        logits = jnp.zeros_like(direction).at[:, block].set(found.logits, mode="drop")
        holds = label // size == block[0] // size  # One block has each text's label.
        own = jax.tree.map(lambda x: (x.T * holds).T, (found.pooled, found.shown[:2]))
        return Reading(logits, found.evidence, *own)

    found = total(reading)
    return found._replace(shown=from_cls or Shown(*found.shown))


def _reduced(output: Output, label: jax.Array, direction: jax.Array) -> Reading:
    states, weights, *_ = output.attention
    pooled = jnp.einsum("bt,btd->bd", of_label(weights, label)[..., 0], states)
    return Reading(output.logits, output.evidence(direction), pooled, output.shown(label))
