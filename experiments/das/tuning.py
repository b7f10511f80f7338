"""The same search for every method, judged on the validation split alone.

python -m experiments.das.tuning --data=FOLDER --sets legal cmedtc
"""

import dataclasses
import itertools
from typing import Any, NamedTuple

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
    """A row of the tables."""

    data: str
    method: str
    setting: str
    score: float
    epoch: int
    late_gain: float


def choices(method: str) -> dict[str, tuple[Any, ...]]:
    pooling = settings.SETTINGS[method].fields["model.pooling"]
    supervised = {} if pooling == "att" else _OF_SUPERVISION
    return {**_OF_EVERY_METHOD, **supervised, **(_OF_DAS if pooling == "das" else {})}


def trials(method: str) -> list[Trial]:
    """An orthogonal array: 8 trials for every method, with each pair of values in two of them."""
    levels = [(a, b, c, a ^ b, a ^ c, b ^ c) for a, b, c in itertools.product((0, 1), repeat=3)]
    fields = choices(method)
    return [{f: fields[f][n] for f, n in zip(fields, row, strict=False)} for row in levels]


def winners(tried: list[Tried]) -> list[Tried]:
    """Each method's best trial on each data set. Long and short texts want different ones."""
    groups = itertools.groupby(tried, lambda each: (each.data, each.method))
    return [max(group, key=lambda each: each.score) for _, group in groups]


def main(arguments: list[str] | None = None) -> None:
    parser, searched = settings.parser(__doc__, ["legal", "cmedtc"]), settings.SEARCHED
    parser.add_argument("--only", nargs="+", default=searched, choices=searched, metavar="METHOD")
    flags = parser.parse_args(arguments)
    planned = {}
    for name in flags.sets:
        study = Study(name, flags, with_winners=False)
        blind = dataclasses.replace(study.corpus, test=study.corpus.valid)
        for method, trial in ((m, trial) for m in flags.only for trial in trials(m)):
            setting, config = cells.described(trial), study.config(method, trial)
            planned[name, method, setting] = runs.Run(f"{name}: {method}, {setting}", blind, config)
    results = (each.result for each in runs.results(list(planned.values()), flags))
    tried = [
        Tried(*key, round(100 * r["valid_macro_f1"], 2), r["epoch"], round(runs.late_gain(r), 1))
        for key, r in zip(planned, results, strict=True)
    ]
    header = ["Data", "Method", "Setting", "Valid macro-F1", "Epoch kept", "Last quarter's gain"]
    Table("Every trial", header, list(map(list, tried))).write(flags.out / "trials")
    Table("The best trials", header, list(map(list, winners(tried)))).write(flags.out / "tuning")


if __name__ == "__main__":
    with reported():
        main()
