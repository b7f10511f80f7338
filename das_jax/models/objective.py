"""The network's whole training loss."""

from collections.abc import Mapping

import jax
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
    """
    loss, deception, mask, label = config.loss, config.deception, batch["mask"], batch["label"]
    terms = {"classification": classification}
    if output.attention.supervised is not None and not is_off(loss.supervision_weight):
        gold = of_label(output.attention.supervised, label)[..., 0]  # Line 16 of Algorithm 1.
        terms["supervision"] = loss.supervision_weight * losses.attention_supervision(
            gold, batch["signal"], mask, loss.supervision_reduction
        )
    if deception.weight:
        shown = output.shown(label)
        if deception.penalty == "kl":
            by_head = -losses.divergence(shown.scores, batch["reference"], mask)
        else:
            by_head = losses.mass_penalty(shown.scores, batch["marked"], mask, shown.elsewhere)
        terms["deception"] = deception.weight * losses.OVER_HEADS[deception.heads](by_head, -1)
    return terms
