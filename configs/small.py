"""The DAS paper's method at a size that 2 cores can sweep; see docs/paper.md.

    python -m das_jax.main --config=configs/small.py --config.data.path=FOLDER

It is for comparing the paper's methods: the default model scores far higher, and sooner.
"""

from ml_collections import ConfigDict

from das_jax import config as defaults


def get_config() -> ConfigDict:
    return defaults.load(
        {
            "reading": "released",
            "data.source": "cail2018",
            "text": {"max_tokens": 128, "subwords": False},
            "model": {"encoder": "bilstm", "width": 64, "hidden": 64},
            "optim": {"epochs": 16, "patience": 16, "learning_rate": 0.003, "token_dropout": 0},
        }
    )
