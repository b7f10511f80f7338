"""Learning to deceive: a biography's gender, with attention kept off the pronouns that tell it.

    python -m das_jax.main --config=configs/gender.py [--config.deception.weight=0]

With no --data it downloads the authors' files. docs/deception.md has the scores and the times.
"""

from pathlib import Path

from ml_collections import ConfigDict

from das_jax import config as defaults


def get_config() -> ConfigDict:
    return defaults.load(
        {
            "data": {"source": "gender", "label_names": 0},
            "deception": {"weight": 1.0, "words": Path(__file__).with_name("pronouns.txt")},
            # Rare words would let it learn the training rows by heart, and stop hiding.
            "text": {"subwords": False, "vectors": "random", "min_documents": 20},
            "model": {"encoder": "embedding", "pooling": "att", "width": 128, "hidden": 64},
            "model.restricted": True,
            "model.dropout": 0,
            "ngrams.enabled": False,
            "loss.logit_adjustment": 0,
            "optim": {"epochs": 15, "patience": 15, "token_dropout": 0},
        }
    )
