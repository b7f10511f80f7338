"""Learning to deceive: a biography's gender, with attention kept off the pronouns that tell it.

    python -m das_jax.main --config=configs/gender.py [--config.deception.weight=0]

With no --data it downloads the authors' files. docs/deception.md has the scores and the times.
"""

from pathlib import Path

from ml_collections import ConfigDict

from das_jax import config as defaults


def get_config() -> ConfigDict:
    fields = {
        "data.source": "gender",
        "deception.words": Path(__file__).with_name("pronouns.txt"),
        # If no pronoun ever went missing, an honest BiLSTM would have no need to attend to it.
        "optim": {"token_dropout": 0.1, "learning_rate": 0.02, "pretrained_share": 0.005},
    }
    return defaults.load(Path(__file__).with_name("occupation.py"), fields)
