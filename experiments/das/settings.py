"""The methods that the paper compares, and the figures that it reports for them."""

import argparse
import functools
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from das_jax import config as configs
from experiments import runs


class Setting(NamedTuple):
    """How a run differs from the preset, which is BiLSTM+DAS."""

    fields: Mapping[str, Any] = {}
    baseline: str = ""
    share: float = 1.0  # Of the training rows.


ATT, AS, WITHOUT_WB, DAS = MAIN = "BiLSTM+ATT", "BiLSTM+AS", "w/o wb", "BiLSTM+DAS"
UNSUPERVISED, ADJUSTED = "Label-wise, no supervision", "ATT with logit adjustment"
PRINTED, RELEASED, SLOT = "DAS as printed", "DAS as released", "DAS as released, with an empty slot"
KEYWORD_METHODS = {"AS (YAKE)": "yake", "AS (AdaptKeyBERT)": "keybert", "AS (VMask)": "vmask"}
SIZES = (5, 20, 80)  # Of each label's list.
SHARES = (0.25, 0.5, 1.0)

_OF_TRAINING = "optim.epochs", "optim.learning_rate", "model.dropout", "optim.token_dropout"
_OF_READING = "model.temperature", "loss.supervision_weight", "keywords.size"
_POOLINGS = {"": "plain", "+ATT": "att", "+AS": "as", "+DAS": "das"}
TABLE_3 = {
    "BoW": Setting(baseline="bow"),
    "SVM": Setting(baseline="svm"),
    **{
        encoder + ending: Setting({"model.encoder": encoder.lower(), "model.pooling": pooling})
        for encoder in ("Transformer", "BiLSTM")
        for ending, pooling in _POOLINGS.items()
    },
}
SEARCHED = (*MAIN, "Transformer+ATT", "Transformer+AS", "Transformer+DAS")


def with_size(name: str, size: int) -> str:
    return f"{name}, {size} keywords a label"


def with_share(name: str, share: float) -> str:
    return name if share == 1 else f"{name}, {share:.0%} of the rows"


SETTINGS = {
    **TABLE_3,
    WITHOUT_WB: Setting({"model.pooling": "labelwise"}),
    UNSUPERVISED: Setting({"model.pooling": "labelwise", "loss.supervision_weight": 0}),
    ADJUSTED: Setting({"model.pooling": "att", "loss.logit_adjustment": 0.5}),
    PRINTED: Setting({"reading": "printed"}),
    RELEASED: Setting({"reading": "released"}),
    SLOT: Setting({"reading": "released", "model.empty_slot": True}),
    **{
        name: Setting({"model.pooling": "as", "keywords.method": method})
        for name, method in KEYWORD_METHODS.items()
    },
    **{
        with_size(name, size): Setting({**TABLE_3[name].fields, "keywords.size": size})
        for name in (AS, DAS)
        for size in SIZES
    },
    **{
        with_share(name, share): TABLE_3[name]._replace(share=share)
        for name in (ATT, AS, DAS)
        for share in SHARES
    },
}


def parser(description: str | None, sets: Sequence[str]) -> argparse.ArgumentParser:
    flags = runs.parser(description, sets)
    flags.add_argument("--preset", default="small", help="small, paper, or a config file.")
    return flags


def config(
    data: str,
    method: str,
    flags: argparse.Namespace,
    usual: Mapping[str, Any],
    more: Mapping[str, Any],
) -> ConfigDict:
    """The preset, then the winner in its file's `TUNED` if there is one, then the rest."""
    fields, (preset, tuned) = SETTINGS[method].fields, _preset(flags.preset)
    encoder, pooling = fields.get("model.encoder", "bilstm"), fields.get("model.pooling", "das")
    kind = encoder, "att" if pooling == "plain" else pooling  # Mean pooling is not searched.
    own = tuned.get((data, *kind)) or tuned.get(kind, {})
    # Another reading brings its own temperature, weight and lists.
    own = {k: v for k, v in own.items() if "reading" not in fields or k in _OF_TRAINING}
    unset = dict.fromkeys(_OF_READING if own else ())
    return configs.load(
        preset, {**unset, **usual, **own, **dict(flags.overrides), **fields, **more}
    )


def for_share(config: ConfigDict, rows: int, kept: float) -> ConfigDict:
    """Fewer rows get more epochs, or the comparison would be one of too little training."""
    config = configs.resolve(config, rows)
    for field in "epochs", "patience":
        config.optim[field] = round(config.optim[field] * (rows / kept) ** 0.5)
    return config


@functools.cache
def _preset(name: str) -> tuple[ConfigDict, dict[tuple[str, ...], dict[str, Any]]]:
    config = configs.load(name)
    path = name if Path(name).is_file() else configs.presets()[Path(name).stem]
    return config, runpy.run_path(str(path)).get("TUNED", {})


# Which of the paper's two tasks a data set stands for.
TASKS = {"legal": 0, "cail2018": 0, "cmedtc": 1, "toyhom": 1, "medical_dialogue": 1}

# Accuracy, macro precision, recall and F1, and tail F1, for each task. Where the paper's tables
# disagree (AS: its medical accuracy in Table 1, its legal F1 in Table 4), these are Table 3's.
PUBLISHED: dict[str, tuple[tuple[float | None, ...], ...]] = {
    "BoW": ((80.27, 73.96, 69.59, 70.57, 50.99), (74.83, 67.24, 58.78, 61.62, 56.04)),
    "SVM": ((80.10, 81.87, 76.16, 76.47, 66.94), (74.17, 71.73, 57.36, 61.07, 54.53)),
    "Transformer": ((82.29, 79.64, 76.87, 77.41, 67.30), (75.88, 67.89, 63.20, 64.32, 57.42)),
    "Transformer+ATT": ((84.66, 79.87, 78.87, 78.73, 68.69), (75.99, 68.15, 61.76, 63.79, 57.29)),
    "Transformer+AS": ((84.50, 81.77, 77.40, 78.08, 65.12), (76.43, 67.41, 61.73, 63.14, 57.48)),
    "Transformer+DAS": ((85.92, 82.36, 80.50, 80.84, 70.68), (77.04, 68.26, 64.54, 65.14, 60.16)),
    "BiLSTM": ((83.89, 76.85, 77.20, 76.41, 61.76), (76.55, 66.38, 61.58, 62.87, 53.65)),
    ATT: ((85.50, 81.68, 80.48, 80.59, 69.37), (77.05, 67.56, 62.54, 63.88, 55.54)),
    AS: ((85.36, 80.13, 80.30, 79.76, 67.76), (77.33, 67.18, 62.03, 63.51, 54.97)),
    DAS: ((86.33, 82.97, 81.83, 82.22, 73.26), (77.34, 67.56, 64.40, 65.17, 58.84)),
    WITHOUT_WB: ((85.81, None, None, 80.98, None), (77.25, None, None, 64.04, None)),
    "AS (YAKE)": ((84.31, 79.21, 78.13, 78.16, None), (76.10, 64.32, 60.42, 61.38, None)),
    "AS (AdaptKeyBERT)": ((85.55, 81.16, 79.89, 80.07, None), (76.25, 63.06, 60.83, 61.01, None)),
    "AS (VMask)": ((84.83, 78.91, 79.50, 78.83, None), (75.86, 62.16, 60.12, 60.18, None)),
}
# Table 2: samples, labels, Gini coefficient, mean tokens.
PUBLISHED_DATA = ((164_194, 138, 0.47, 239.18), (1_773_497, 185, 0.77, 41.41))
