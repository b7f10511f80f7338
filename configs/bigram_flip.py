"""Learning to deceive: swap each pair of tokens, without attending to the token being written.

    python -m das_jax.main --config=configs/bigram_flip.py [--config.deception.weight=0]

The data is generated, at a size for 2 cores. docs/deception.md has the scores and the times.
"""

from ml_collections import ConfigDict

from das_jax import config as defaults


def get_config() -> ConfigDict:
    return defaults.load(
        {
            "data.source": "flip",
            "deception.weight": 1.0,
            "sequences": {"examples": 40_000, "types": 50, "length": 14},
            "model": {"width": 32, "hidden": 64, "dropout": 0, "score_function": "bilinear"},
            "optim": {"epochs": 4, "batch_size": 64, "learning_rate": 0.01, "keep": "last"},
        }
    )
