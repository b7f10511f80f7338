"""The same search for every method, judged on the validation split alone.

python -m experiments.das.tuning --data=FOLDER --sets legal cmedtc
"""

import argparse
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from das_jax.support.errors import reported
from experiments import cells, runs
from experiments.das import settings
from experiments.das.study import Study
from experiments.tables import Table

Trial = dict[str, Any]

_OF_EVERY_METHOD = {
    "optim.learning_rate": (0.003, 0.008),
    "model.dropout": (0.1, 0.4),
    "optim.token_dropout": (0.0, 0.3),
}
_OF_SUPERVISION = {"loss.supervision_weight": (0.15, 2.0), "keywords.size": (20, 100)}
_OF_DAS = {"model.temperature": (0.05, 0.2)}


class Tried(NamedTuple):
    method: str
    trial: Trial
    results: list[dict[str, Any]]  # One for each data set.

    @property
    def scores(self) -> list[float]:
        return [100 * result["valid_macro_f1"] for result in self.results]

    def row(self) -> list[Any]:
        epochs = ", ".join(f"{r['epoch']} ({runs.late_gain(r):.1f})" for r in self.results)
        rounded = np.round([np.mean(self.scores), *self.scores], 2).tolist()
        return [self.method, cells.described(self.trial), *rounded, epochs]


def choices(method: str) -> dict[str, tuple[Any, ...]]:
    pooling = settings.SETTINGS[method].fields["model.pooling"]
    supervised = {} if pooling == "att" else _OF_SUPERVISION
    return {**_OF_EVERY_METHOD, **supervised, **(_OF_DAS if pooling == "das" else {})}


def trials(method: str) -> list[Trial]:
    """An orthogonal array: 8 trials for every method, with each pair of values in two of them."""
    levels = [(a, b, c, a ^ b, a ^ c, b ^ c) for a, b, c in itertools.product((0, 1), repeat=3)]
    fields = choices(method)
    return [{f: fields[f][n] for f, n in zip(fields, row, strict=False)} for row in levels]


def combined(tried: Sequence[Tried]) -> Trial:
    """Gives each field the value whose trials did better. Eight trials cannot hold every mix."""

    def mean_with(field: str, value: Any) -> float:
        return float(np.mean([each.scores for each in tried if each.trial[field] == value]))

    return {
        field: max((mean_with(field, value), value) for value in values)[1]
        for field, values in choices(tried[0].method).items()
    }


def _run(
    planned: Sequence[tuple[str, Trial]], studies: Sequence[Study], flags: argparse.Namespace
) -> list[Tried]:
    every = []
    for study in studies:
        blind = dataclasses.replace(study.corpus, test=study.corpus.valid)
        for method, trial in planned:
            name = f"{study.name}: {method}, {cells.described(trial)}"
            every.append(runs.Run(name, blind, study.config(method, trial)))
    done = [each.result for each in runs.results(every, flags)]
    return [Tried(*pair, done[n :: len(planned)]) for n, pair in enumerate(planned)]


def main(arguments: list[str] | None = None) -> None:
    parser, searched = settings.parser(__doc__, ["legal", "cmedtc"]), settings.SEARCHED
    parser.add_argument("--only", nargs="+", default=searched, choices=searched, metavar="METHOD")
    flags = parser.parse_args(arguments)
    studies = [Study(name, flags) for name in flags.sets]
    tried = _run([(m, trial) for m in flags.only for trial in trials(m)], studies, flags)
    mixes = [(m, combined([x for x in tried if x.method == m])) for m in flags.only]
    tried += _run(mixes, studies, flags)
    header = ["Method", "Setting", "Mean", *flags.sets, "Epoch kept (gain in the last quarter)"]
    rows = [each.row() for each in tried]
    Table("Validation macro-F1 of every trial", header, rows).write(flags.out / "trials")
    best = [max((r for r in rows if r[0] == m), key=lambda row: row[2]) for m in flags.only]
    Table("The best trials", header, best).write(flags.out / "tuning")


if __name__ == "__main__":
    with reported():
        main()
