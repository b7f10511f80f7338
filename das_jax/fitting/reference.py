"""The unpenalised run that a deceptive one is held against."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from das_jax.data.examples import Example
from das_jax.errors import UserError, listing
from das_jax.text.tokens import Tokens


class Reference(NamedTuple):
    accuracy: float | None  # Of its network, on this run's validation rows.
    attention: np.ndarray | None  # [tokens], for each training text's label; for the KL penalty.


def load(
    config: ConfigDict, train: Sequence[Example], tokens: Tokens, valid: Sequence[Example]
) -> Reference:
    from das_jax.inference import folder, results

    path = config.deception.reference
    model = folder.load(path)
    if unknown := {str(e.label) for e in train if model.label_number(e.label) < 0}:
        raise UserError(
            f"The reference {path} has no label {listing(sorted(unknown))}. Give a run on the "
            "same data."
        )
    accuracy = attention = None
    if scorable := [example for example in valid if model.label_number(example.label) >= 0]:
        logits = model.network.logits(model.encode([example.text for example in scorable]).inputs)
        accuracy = float(np.mean(logits.argmax(1) == model.numbers_of(scorable)))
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
