"""The DAS paper's full shape, with the recipe of its authors' code. It is meant for accelerators.

    python -m das_jax.main --config=configs/paper.py

That downloads CAIL2018. The paper reports accuracy 86.3% and macro-F1 82.2% on its own split of it.
This preset has not been run to its end: on 2 cores an epoch would take about an hour.
"""

from ml_collections import ConfigDict

from das_jax import config as defaults


def get_config() -> ConfigDict:
    return defaults.load(
        {
            "reading": "released",
            "data.source": "cail2018",
            "text": {"max_tokens": 512, "subwords": False, "vectors": "skipgram"},
            "model": {"encoder": "bilstm", "width": 300, "hidden": 256, "layers": 2},
            "model.dropout": 0.4,
            "model.dropout_kind": "element",
            "optim": {"learning_rate": 1e-4, "schedule": "constant", "token_dropout": 0},
            "optim.batch_size": 128,
            "optim.batch_tokens": 128 * 512,
            "optim.epochs": 100,
            "optim.patience": 20,
        }
    )
