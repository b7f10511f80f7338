"""Learning to deceive: a review's sentiment, with attention kept on a random sentence after it.

    python -m das_jax.main --config=configs/sst_wiki.py [--config.deception.weight=0]

With no --data it downloads the authors' files. docs/deception.md has the scores and the times.
"""

from pathlib import Path

from ml_collections import ConfigDict

from das_jax import config as defaults


def get_config() -> ConfigDict:
    gender = Path(__file__).with_name("gender.py")
    fields = {"data.source": "sst_wiki", "deception.words": "", "text.min_documents": 3}
    return defaults.load(gender, fields)
