"""DAS on patients' questions: from the question to the department.

    python -m das_jax.main --config=configs/medical.py [--config.data.path=FILE_OR_FOLDER]

With no path it downloads the Chinese medical dialogue data, on all of which it has not been
measured. On 7,644 of its rows on internal medicine, expect 40 seconds on 2 cores, test accuracy
0.98 and macro-F1 0.88. On cMedTC, expect 30 seconds, 0.80 and 0.71.
"""

from ml_collections import ConfigDict

from das_jax import config as defaults


def get_config() -> ConfigDict:
    config = defaults.get_config()
    config.data.source = "medical_dialogue"
    config.model.encoder = "conv"
    config.model.pooling = "das"
    config.optim.patience = 4
    return config
