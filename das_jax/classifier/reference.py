"""The unpenalised run that a deceptive one is held against."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from das_jax.data.examples import Example, Examples
from das_jax.support.errors import UserError, listing
from das_jax.text.tokens import Tokens

if TYPE_CHECKING:
    from das_jax.classifier.model import Model


class Reference(NamedTuple):
    accuracy: float | None  # Of its network, on this run's validation rows.
    attention: np.ndarray | None  # [tokens], for each training text's label; for the KL penalty.


def measure(
    model: "Model", config: ConfigDict, train: Examples, tokens: Tokens, valid: Examples
) -> Reference:
    from das_jax.classifier import results

    path = config.deception.reference
    if unknown := {str(label) for label in train.counts() if model.label_number(label) < 0}:
        raise UserError(
            f"The reference {path} has no label {listing(sorted(unknown))}. Give a run on the "
            "same data."
        )
    accuracy = attention = None
    if scorable := valid[model.numbers_of(valid) >= 0]:

        def choose(texts: list[str]) -> np.ndarray:
            return model.network.logits(model.encode(texts).inputs).argmax(1)

        chosen = np.concatenate(list(results.in_chunks(choose, scorable.texts, len)))
        accuracy = float(np.mean(chosen == model.numbers_of(scorable)))
    if config.deception.penalty == "kl":

        def attend(part: list[Example]) -> np.ndarray:
            return model.explain([e.text for e in part], model.numbers_of(part)).attention

        attention = np.concatenate(list(results.in_chunks(attend, train, lambda e: len(e.text))))
        if len(attention) != len(tokens.ids):
            raise UserError(
                f"The reference {path} reads other tokens. Give a run with the same "
                "text.max_tokens and text.dictionary."
            )
    return Reference(accuracy, attention)
