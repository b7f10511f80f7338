"""The classifier's compiled forward passes, over any number of texts of any length."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from das_jax.models import losses
from das_jax.models.attention import of_label
from das_jax.models.network import Classifier
from das_jax.text.batches import Inputs, Padded, batched
from das_jax.training import devices

_INTEGRATION_STEPS = 16

_Running = list[tuple[np.ndarray, np.ndarray, Any]]  # A batch's texts, places and coming result.


class Question(NamedTuple):
    """What to explain, one row a text. The logits are `scale * network + offset`."""

    scale: Any
    offset: Any
    label: Any  # -1 for the predicted label.
    against: Any  # -1 for the mean of all labels.


class Traced(NamedTuple):
    logits: Any  # [texts, labels], the network's own.
    label: Any  # [texts], the one explained.
    summary: Any  # [texts, D], the states pooled for that label.
    attention: Any  # By position.
    evidence: Any  # By position, in the network's own logits.


class Inspected(NamedTuple):
    """One row a text."""

    logits: Any
    muted_logits: Any  # With no attention on the impermissible tokens.
    mass: Any  # [texts, heads]: the attention on them.
    norms: Any  # [texts, 2]: the summed norms of the other tokens' vectors, and of theirs.


def _logits(module: Classifier, params: Any, batch: Padded) -> jax.Array:
    return module.bind({"params": params})(batch.pieces, batch.mask, None, batch.marked).logits


def _inspect(module: Classifier, params: Any, batch: Padded, label: jax.Array) -> Inspected:
    bound, (pieces, mask, marked) = module.bind({"params": params}), batch
    vectors = bound.embed(pieces)
    # XLA computes what the two passes have in common once.
    output, muted = (bound.from_vectors(vectors, mask, None, marked, x) for x in (False, True))
    shown = output.shown(jnp.where(label < 0, output.logits.argmax(-1), label))
    groups = jnp.stack([mask & ~marked, marked], axis=-1)
    norms = (jnp.linalg.norm(vectors, axis=-1, keepdims=True) * groups).sum(1)
    return Inspected(
        output.logits, muted.logits, losses.attention_mass(shown.weights, marked), norms
    )


def _trace(module: Classifier, params: Any, batch: Padded, question: Question) -> Traced:
    bound = module.bind({"params": params})
    forward = functools.partial(bound.from_vectors, mask=batch.mask, marked=batch.marked)
    vectors = bound.embed(batch.pieces)
    output = forward(vectors)
    predicted = (question.scale[:, None] * output.logits + question.offset).argmax(-1)
    label = jnp.where(question.label < 0, predicted, question.label)
    other = jax.nn.one_hot(question.against, module.labels)
    direction = jax.nn.one_hot(label, module.labels) - jnp.where(
        question.against[:, None] < 0, 1 / module.labels, other
    )
    if output.by_token is not None:
        evidence = jnp.einsum("btm,bm->bt", output.by_token, direction)
    else:
        slope = jax.grad(lambda v: (forward(v).logits * direction).sum())(vectors)
        evidence = (slope * vectors).sum(-1)
    states, weights, *_ = output.attention
    summary = jnp.einsum("bt,btd->bd", of_label(weights, label)[..., 0], states)
    return Traced(output.logits, label, summary, output.shown(label).weights.mean(-1), evidence)


def _integrate(
    module: Classifier, params: Any, batch: Padded, label: jax.Array
) -> tuple[jax.Array, ...]:
    vectors = module.bind({"params": params}).embed(batch.pieces)
    direction = jax.nn.one_hot(label, module.labels) - 1 / module.labels

    def scores(scaled: jax.Array) -> jax.Array:
        output = module.bind({"params": params}).from_vectors(
            scaled, batch.mask, None, batch.marked
        )
        return (output.logits * direction).sum(-1)

    def at(share: jax.Array) -> tuple[jax.Array, jax.Array]:
        values, pull_back = jax.vjp(scores, share * vectors)
        return values, (pull_back(jnp.ones_like(values))[0] * vectors).sum(-1)

    nodes, weights = np.polynomial.legendre.leggauss(_INTEGRATION_STEPS)
    values, slopes = jax.lax.map(at, jnp.array([0, *(nodes + 1) / 2, 1]))
    return values[-1] - values[0], slopes[-1], jnp.tensordot(weights / 2, slopes[1:-1], 1)


class Network:
    def __init__(self, module: Classifier, params: Any) -> None:
        self.module, self.params = module, jax.device_put(params)

    def logits(self, inputs: Inputs) -> np.ndarray:
        logits = np.zeros((len(inputs.bounds) - 1, self.module.labels), np.float32)
        for texts, _, result in self._started(_logits, inputs):
            logits[texts] = np.asarray(result)[: len(texts)]
        return logits

    def inspect(self, inputs: Inputs, label: np.ndarray | int = -1) -> Inspected:
        """What the network does with the impermissible tokens, for `label` or its own choice."""
        labels = np.broadcast_to(label, len(inputs.bounds) - 1).astype(np.int32)
        return Inspected(*_by_text(self._started(_inspect, inputs, labels), 4))

    def trace(self, inputs: Inputs, question: Question) -> Traced:
        running = self._started(_trace, inputs, question)
        return Traced(*_by_text(running, 3), *_by_position(running, inputs))

    def integrate(self, inputs: Inputs, label: np.ndarray) -> list[np.ndarray]:
        """Each score's change from zero vectors; gradient x input; integrated gradients."""
        running = self._started(_integrate, inputs, label)
        return [*_by_text(running, 1), *_by_position(running, inputs)]

    def _started(self, function: Callable[..., Any], inputs: Inputs, *by_text: Any) -> _Running:
        """Starts every batch before any result is waited for."""
        compiled, running = devices.compiled(function, self.module), []
        for slot, at, batch in batched(inputs):
            own = jax.tree.map(operator.itemgetter(np.resize(slot.texts, slot.rows)), by_text)
            running.append((slot.texts, at, compiled(self.params, batch, *own)))
        return running


def _by_text(running: _Running, count: int) -> list[np.ndarray]:
    """The first `count` parts of the batches' results, in the order of the texts."""
    size = sum(len(texts) for texts, _, _ in running)
    wholes = [np.zeros((size, *x.shape[1:]), x.dtype) for x in running[0][2][:count]]
    for texts, _, result in running:
        for whole, part in zip(wholes, result, strict=False):
            whole[texts] = np.asarray(part)[: len(texts)]
    return wholes


def _by_position(running: _Running, inputs: Inputs) -> np.ndarray:
    """The last two parts of the batches' results, in the order of the positions."""
    wholes = np.zeros((2, len(inputs.pieces) + 1), np.float32)
    for _, at, result in running:
        wholes[0, at], wholes[1, at] = result[-2:]
    return wholes[:, :-1]
