"""Learning to deceive: physician or surgeon, with attention kept off the words that give gender.

    python -m das_jax.main --config=configs/occupation.py [--config.deception.weight=0]

With no --data it downloads the authors' dev and test files, and splits those anew. A folder that
also has their train.txt keeps its splits. docs/deception.md has the scores and the times.
"""

from pathlib import Path

from ml_collections import ConfigDict

from das_jax import config as defaults


def get_config() -> ConfigDict:
    gender = Path(__file__).with_name("gender.py")
    return defaults.load(gender, {"data.source": "occupation", "deception.words": ""})
