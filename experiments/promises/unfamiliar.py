"""How many texts does each set's default model answer, of its own set and of every other?

    python -m experiments.promises.unfamiliar --data=FOLDER

A file FOLDER/off_topic/NAME_test.jsonl holds requests that fit no label of the set NAME.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from das_jax import config as configs
from das_jax.classifier.model import Model
from das_jax.cli import train
from das_jax.data import layout, tables
from das_jax.data.columns import find_columns
from das_jax.data.rows import Hints
from das_jax.inference import folder
from das_jax.support.errors import reported
from experiments import sweep
from experiments.tables import Table

_MOST_TEXTS = 3000
_OWN = ("macro_f1", "coverage", "answered_accuracy")


def held_out_texts(path: Path, split: str) -> list[str]:
    """The texts of a file, or of a folder's split; failing that, of its first one."""
    paths = layout.split_paths(path, "none")
    table = tables.open_table(paths.get(split, next(iter(paths.values())))[0], Hints())
    columns = find_columns(table, need_label=False)
    texts = [columns.text_of(row) for row in table]
    return texts[:: 1 + len(texts) // _MOST_TEXTS]


def answered(model: Model, texts: list[str]) -> float:
    parts = model.tokenized(lambda _, part: model.predict(part).abstain, texts)
    return 100 * float(1 - np.concatenate(list(parts)).mean())


def trained(name: str, flags: argparse.Namespace) -> sweep.Job:
    fields = dict(flags.overrides) | {"data.path": str(flags.data / name)}

    def work(run: Path) -> Any:
        train.train(configs.load(fields), run / "run")
        return json.loads((run / "run/metrics.json").read_bytes())

    return sweep.Job(f"default model of {name}", fields, work)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = sweep.parser(__doc__, ("banking77", "clinc150", "movies", "legal", "cmedtc"))
    parser.add_argument("--others", nargs="*", default=["reuters", "divorce"], help="Texts only.")
    parser.add_argument("--split", default="test", choices=["valid", "test"])
    sweep.add_overrides(parser)
    flags = parser.parse_args(arguments)
    runs = sweep.run([trained(name, flags) for name in flags.sets], flags)
    paths = {name: flags.data / name for name in flags.sets + flags.others}
    suffix = "test" if flags.split == "test" else "dev"
    for path in sorted(flags.data.glob(f"off_topic/*_{suffix}.jsonl")):
        paths[f"{path.stem.rpartition('_')[0]}, out of scope"] = path
    texts = {name: held_out_texts(path, flags.split) for name, path in paths.items()}
    own, foreign = [], []
    for name, done in zip(flags.sets, runs, strict=True):
        model, scores = folder.load(done.folder / "run"), done.result[flags.split]
        own.append([name, *(round(100 * (scores[score] or 0), 1) for score in _OWN)])
        shares = (None if x == name else round(answered(model, texts[x]), 1) for x in texts)
        foreign.append([name, *shares])
    header = ["Data", "Macro-F1", "Answered", "Right, of those"]
    Table("On its own data (%)", header, own).write(flags.out / "coverage")
    title = "Texts of other sets that a model answers (%)"
    Table(title, ["Model", *texts], foreign).write(flags.out / "unfamiliar")


if __name__ == "__main__":
    with reported():
        main()
