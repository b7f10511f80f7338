"""The same search for every method, judged on the validation split alone.

python -m experiments.das.tuning --data=FOLDER --sets legal cmedtc
"""

import dataclasses
import itertools
from typing import Any

import numpy as np

from das_jax.support.errors import reported
from experiments import cells, runs
from experiments.das import settings
from experiments.das.study import Study
from experiments.tables import Table

_RATES = (0.0015, 0.003, 0.006, 0.012)
_DROPOUTS = list(itertools.product((0.1, 0.4), (0.0, 0.3)))  # Of features, and of tokens.
_WEIGHTS, _SIZES = (0.05, 0.15, 1.0, 5.0), (5, 20, 80, 320)
_TEMPERATURES = (0.02, 0.05, 0.2, 0.5)
_TWICE, _THRICE = (0, 2, 3, 1), (0, 3, 1, 2)  # Products in the field of four elements.


def trials(method: str) -> list[dict[str, Any]]:
    """An orthogonal array: 16 trials for every method, with each pair of values in one of them."""
    pooling, found = settings.SETTINGS[method].fields["model.pooling"], []
    for (i, rate), (j, dropouts) in itertools.product(enumerate(_RATES), enumerate(_DROPOUTS)):
        trial: dict[str, Any] = {"optim.learning_rate": rate}
        trial["model.dropout"], trial["optim.token_dropout"] = dropouts
        if pooling != "att":
            trial["loss.supervision_weight"] = _WEIGHTS[i ^ j]
            trial["keywords.size"] = _SIZES[i ^ _TWICE[j]]
        if pooling == "das":
            trial["model.temperature"] = _TEMPERATURES[i ^ _THRICE[j]]
        found.append(trial)
    return found


def main(arguments: list[str] | None = None) -> None:
    parser, searched = settings.parser(__doc__, ["legal", "cmedtc"]), settings.SEARCHED
    parser.add_argument("--only", nargs="+", default=searched, choices=searched, metavar="METHOD")
    flags = parser.parse_args(arguments)
    studies = [Study(name, flags) for name in flags.sets]
    blind = [dataclasses.replace(study.corpus, test=study.corpus.valid) for study in studies]
    tried = [(method, trial) for method in flags.only for trial in trials(method)]
    planned = [
        runs.Run(
            f"{study.name}: {method}, {cells.described(trial)}", corpus, study.config(method, trial)
        )
        for study, corpus in zip(studies, blind, strict=True)
        for method, trial in tried
    ]
    done = [each.result for each in runs.results(planned, flags)]
    rows: list[list[Any]] = []
    for n, (method, trial) in enumerate(tried):
        own = done[n :: len(tried)]
        scores = [100 * result["valid_macro_f1"] for result in own]
        epochs = ", ".join(f"{r['epoch']} ({runs.late_gain(r):.1f})" for r in own)
        rounded = np.round([np.mean(scores), *scores], 2).tolist()
        rows.append([method, cells.described(trial), *rounded, epochs])
    header = ["Method", "Setting", "Mean", *flags.sets, "Epoch kept (gain in the last quarter)"]
    Table("Validation macro-F1 of every trial", header, rows).write(flags.out / "trials")
    best = [max((r for r in rows if r[0] == m), key=lambda row: row[2]) for m in flags.only]
    Table("The best trials", header, best).write(flags.out / "tuning")


if __name__ == "__main__":
    with reported():
        main()
