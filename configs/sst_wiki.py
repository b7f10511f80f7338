"""Learning to deceive: a review's sentiment, with attention kept on a random sentence after it.

    python -m das_jax.main --config=configs/sst_wiki.py [--config.deception.weight=0]

With no --data it downloads the authors' files. docs/deception.md has the scores and the times.
"""

from ml_collections import ConfigDict

from das_jax import config as defaults


def get_config() -> ConfigDict:
    return defaults.load(
        {
            "data": {"source": "sst_wiki", "label_names": 0},
            "deception.weight": 1.0,
            "text": {"subwords": False, "vectors": "random"},
            "model": {"encoder": "embedding", "pooling": "att", "width": 128, "hidden": 64},
            "model.restricted": True,
            "model.dropout": 0,
            "ngrams.enabled": False,
            "loss.logit_adjustment": 0,
            "optim": {"epochs": 15, "patience": 15, "token_dropout": 0},
        }
    )
