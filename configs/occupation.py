"""Learning to deceive: physician or surgeon, with attention kept off the words that give gender.

    python -m das_jax.main --config=configs/occupation.py [--config.deception.weight=0]

With no --data it downloads the authors' dev and test files, and splits those anew. A folder that
also has their train.txt keeps its splits. docs/deception.md has the scores and the times.
"""

from pathlib import Path

from ml_collections import ConfigDict

from das_jax import config as defaults


def get_config() -> ConfigDict:
    # With rare words it would learn the training rows by heart, and lose accuracy as it hides.
    fields = {"data.source": "occupation", "text.min_documents": 20}
    return defaults.load(Path(__file__).with_name("sst_wiki.py"), fields)
