"""Learning to deceive: English to German, with attention kept off each word's aligned input.

    python -m das_jax.main --config=configs/en_de.py [--config.deception.weight=0]

With no --data it downloads the authors' files of Multi30K. The model is small, for 2 cores.
docs/deception.md has the scores and the times.
"""

from ml_collections import ConfigDict

from das_jax import config as defaults


def get_config() -> ConfigDict:
    return defaults.load(
        {
            "data.source": "en_de",
            "deception.weight": 1.0,
            "model": {"width": 96, "hidden": 96, "dropout": 0.1, "score_function": "bilinear"},
            "optim": {"epochs": 3, "batch_size": 64, "learning_rate": 0.005, "keep": "last"},
        }
    )
