"""DAS on criminal cases: from the facts to the charge, at a size that a laptop trains.

    python -m das_jax.main --config=configs/legal.py [--config.data.path=FOLDER]

With no path it downloads CAIL2018, on which it has not been measured. On a pool of 14,514 of its
cases (docs/results.md), expect about 90 seconds on 2 cores, and a test macro-F1 near 0.82.
"""

from ml_collections import ConfigDict

from das_jax import config as defaults


def get_config() -> ConfigDict:
    config = defaults.get_config()
    config.data.source = "cail2018"
    config.model.encoder = "conv"
    config.model.pooling = "das"
    config.optim.patience = 4
    return config
