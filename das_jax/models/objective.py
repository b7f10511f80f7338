"""The network's whole training loss."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from das_jax.models import losses
from das_jax.models.attention import of_label
from das_jax.models.heads import Output
from das_jax.models.layers import is_off


def objective(
    output: Output, classification: jax.Array, batch: Mapping[str, jax.Array], config: ConfigDict
) -> dict[str, jax.Array]:
    """Equation 11, plus the deception penalty of Pruthi et al. Each named term is [B].

    `classification` is the output rule's loss on `output.logits` (Equations 7 and 8). `batch` has
    `label` [B], and `mask`, `signal`, `marked` and `reference` [B, T] where they are used.

    With several labels a text, `label` is [B, K], filled up with -1, and `signal` [B, T, bytes]
    has a bit for each of the K.
    """
    loss, deception, mask, label = config.loss, config.deception, batch["mask"], batch["label"]
    terms = {"classification": classification}
    if output.attention.supervised is not None and not is_off(loss.supervision_weight):
        supervise = _supervision if label.ndim == 1 else _supervision_of_sets
        terms["supervision"] = loss.supervision_weight * supervise(
            output.attention.supervised, label, batch["signal"], mask, loss.supervision_reduction
        )
    if deception.weight:
        penalise = _penalty if label.ndim == 1 else _penalty_of_sets
        terms["deception"] = deception.weight * penalise(output, label, batch, deception)
    return terms


def _supervision(
    scores: jax.Array, label: jax.Array, signal: jax.Array, mask: jax.Array, reduction: str
) -> jax.Array:
    gold = of_label(scores, label)[..., 0]  # Line 16 of Algorithm 1.
    return losses.attention_supervision(gold, signal, mask, reduction)


def _supervision_of_sets(
    scores: jax.Array, labels: jax.Array, signal: jax.Array, mask: jax.Array, reduction: str
) -> jax.Array:
    """Sums line 16 over each text's gold labels, each against its own keywords."""
    (texts, slots), queries = labels.shape, scores.shape[-1]
    # A product selects the queries, as the gradient of a gather is slow on a CPU.
    selected = jax.nn.one_hot(labels.clip(0, queries - 1), queries)
    gold = jnp.einsum("btq,bkq->bkt", scores, selected, precision="highest")
    keywords = jnp.unpackbits(signal, axis=-1, count=slots).swapaxes(1, 2)
    gold, keywords = (x.reshape(texts * slots, -1) for x in (gold, keywords))
    each = losses.attention_supervision(gold, keywords, mask.repeat(slots, axis=0), reduction)
    return (each.reshape(texts, slots) * (labels >= 0)).sum(1)


def _penalty(
    output: Output, label: jax.Array, batch: Mapping[str, jax.Array], deception: ConfigDict
) -> jax.Array:
    shown, mask = output.shown(label), batch["mask"]
    if deception.penalty == "kl":
        by_head = -losses.divergence(shown.scores, batch["reference"], mask)
    else:
        by_head = losses.mass_penalty(shown.scores, batch["marked"], mask, shown.elsewhere)
    return losses.OVER_HEADS[deception.heads](by_head, -1)


def _penalty_of_sets(
    output: Output, labels: jax.Array, batch: Mapping[str, jax.Array], deception: ConfigDict
) -> jax.Array:
    """Averages the penalty over each text's gold labels; with none, its likeliest is shown."""
    labels = labels[:, :1] if deception.penalty == "kl" else labels  # The reference has the first.
    counted = (labels >= 0).at[:, 0].set(True)
    shown = jnp.where(labels >= 0, labels, output.logits.argmax(1, keepdims=True))
    each = jax.vmap(lambda label: _penalty(output, label, batch, deception), 1, 1)(shown)
    return (each * counted).sum(1) / counted.sum(1)
