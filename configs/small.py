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


_SEARCHED = (
    *("optim.epochs", "optim.learning_rate", "model.dropout", "optim.token_dropout"),
    *("loss.supervision_weight", "keywords.size", "model.temperature"),
)
# The winners of `experiments.das.tuning`. Those that were still improving have 24 epochs.
_WINNERS = {
    ("legal", "bilstm", "att"): (16, 0.003, 0.4, 0.0),
    ("legal", "bilstm", "as"): (24, 0.008, 0.1, 0.3, 2.0, 20),
    ("legal", "bilstm", "labelwise"): (16, 0.003, 0.4, 0.3, 2.0, 100),
    ("legal", "bilstm", "das"): (24, 0.003, 0.4, 0.3, 2.0, 100, 0.05),
    ("cmedtc", "bilstm", "att"): (16, 0.003, 0.1, 0.0),
    ("cmedtc", "bilstm", "as"): (16, 0.008, 0.4, 0.0, 0.15, 100),
    ("cmedtc", "bilstm", "labelwise"): (16, 0.008, 0.4, 0.0, 0.15, 100),
    ("cmedtc", "bilstm", "das"): (16, 0.003, 0.1, 0.3, 0.15, 100, 0.2),
}
TUNED = {kind: dict(zip(_SEARCHED, values, strict=False)) for kind, values in _WINNERS.items()}
