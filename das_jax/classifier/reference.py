"""The unpenalised run that a deceptive one is held against."""

from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from das_jax.classifier.model import Model
from das_jax.data.examples import Example, Examples, characters
from das_jax.support.errors import UserError, listing
from das_jax.support.parallel import in_chunks


class Reference(NamedTuple):
    """What training needs to know about the unpenalised model."""

    accuracy: float | None  # Of its network, on this run's validation rows.
    attention: (
        np.ndarray | None
    )  # [tokens], for each training text's first label; for the KL penalty.


def measure(
    model: Model, config: ConfigDict, train: Examples, tokens: int, valid: Examples
) -> Reference:
    """Measures the unpenalised `model` on this run's data, whose `train` has so many `tokens`."""
    path, labels = config.deception.reference, model.labels
    if not model.has_network:
        raise UserError(f"The reference {path} has no attention. Give a run without --fast.")
    if model.several != train.several:
        kind = "several labels" if model.several else "one label"
        raise UserError(f"The reference {path} gives {kind} a text. Give a run on the same data.")
    if unknown := {str(label) for label in train.counts() if labels.number(label) < 0}:
        raise UserError(
            f"The reference {path} has no label {listing(sorted(unknown))}. Give a run on the "
            "same data."
        )

    def is_right(part: list[Example]) -> np.ndarray:
        chosen = model.rule.choose(model.network.logits(model.preprocessor(part)))
        return model.rule.correct(chosen, labels.numbers_of(part))

    def attend(part: list[Example]) -> np.ndarray:
        if not model.several:
            return model.explain(part, labels.numbers_of(part)).attention
        first = [labels.number(example.label[0]) if example.label else -1 for example in part]
        return model.explain(part, np.array(first)).attention

    accuracy = attention = None
    if scorable := valid[model.rule.is_known(labels.numbers_of(valid))]:
        accuracy = float(np.concatenate(list(in_chunks(is_right, scorable, characters))).mean())
    if config.deception.penalty == "kl":
        attention = np.concatenate(list(in_chunks(attend, train, characters)))
        if len(attention) != tokens:
            raise UserError(
                f"The reference {path} reads other tokens. Give a run with the same "
                "text.max_tokens and text.dictionary."
            )
    return Reference(accuracy, attention)
