"""Learning to deceive: repeat a sequence, without attending to the token being written.

    python -m das_jax.main --config=configs/sequence_copy.py [--config.deception.weight=0]

The data is generated, at a size for 2 cores. docs/deception.md has the scores and the times.
"""

from pathlib import Path

from ml_collections import ConfigDict

from das_jax import config as defaults


def get_config() -> ConfigDict:
    fields = {"data.source": "copy", "model.score_function": "scaled_dot"}
    return defaults.load(Path(__file__).with_name("bigram_flip.py"), fields)
