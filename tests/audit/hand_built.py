"""Models whose every weight is set by hand, so that the truth about them is known."""

import numpy as np
from ml_collections import FrozenConfigDict

from das_jax import config as configs
from das_jax.classifier.labels import Labels
from das_jax.classifier.model import Model
from das_jax.classifier.network.term import NetworkTerm
from das_jax.text.preprocessing import Preprocessor
from das_jax.text.vocabulary import Vocabulary, piece_hash

FILLERS = [f"w{number}" for number in range(12)]


def built(words, pooling="plain"):
    """Each word has a value and an attention score. The log-odds of yes are the pooled value."""
    fields = {"encoder": "embedding", "pooling": pooling, "width": 2}
    config = FrozenConfigDict(configs.resolve(configs.load({"model": fields}), 1).model)
    params = {
        "vectors": np.float32([(0, 0), *words.values()]),
        "pooling": {"queries": np.float32([[0, 1]])},
        "head": {"project": {"kernel": np.float32([[-0.5, 0.5], [0, 0]])}, "bias": np.zeros(2)},
    }
    terms = {
        "network": NetworkTerm(
            config, 2, Vocabulary([*map(piece_hash, words)], False), None, params
        )
    }
    return Model(Labels(["no", "yes"], [1, 9]), Preprocessor(), terms, {"network": 1})


def beside_fillers(words):
    return built(words | {word: (0.01 * (-1) ** n, 0) for n, word in enumerate(FILLERS)}, "att")


def gendered(value, score):
    return beside_fillers({"he": (-value, score), "she": (value, score)})


def sentences(count=60):
    rng = np.random.default_rng(0)
    rows = ([("He", "she")[n % 2], *rng.choice(FILLERS, 7)] for n in range(count))
    return [" ".join(rng.permutation(row)) for row in rows]
