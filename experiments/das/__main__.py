"""Reruns a table or figure of the DAS paper, or all of them.

python -m experiments.das table3 --preset=small --data=FOLDER --sets legal cmedtc
python -m experiments.das all --preset=paper --sets cail2018 medical_dialogue
"""

import argparse
import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from das_jax.support.errors import reported
from experiments import runs, scoring
from experiments.das import cases, claims, curves, score_tables, settings
from experiments.das.settings import AS, ATT, DAS, MAIN, WITHOUT_WB, with_share, with_size
from experiments.das.study import Study
from experiments.tables import Table


class Result(NamedTuple):
    methods: Sequence[str]  # The runs that it needs.
    make: Callable[[Study], Table | None]
    measure: str = ""  # With this on its y axis, the table is plotted too.
    by_row: bool = False  # With only some of the runs, the table has fewer rows.


def _scores(title: str, methods: Sequence[str], names: Sequence[str]) -> Result:
    return Result(methods, functools.partial(score_tables.scores, title, methods, names), "", True)


def _curve(
    title: str, axis: str, values: Sequence[float], methods: Sequence[str], named: Callable
) -> Result:
    make = functools.partial(curves.macro_f1, title, axis, values, methods, named)
    return Result([named(m, value) for m in methods for value in values], make, "test macro-F1")


def _page(number: int, methods: Sequence[str]) -> Result:
    def make(study: Study) -> None:
        path = study.path(f"figure{number}").with_suffix(".html")
        cases.page(f"Figure {number}", methods, study, path)

    return Result(methods, make)


RESULTS = {
    "table1": _scores(
        "Table 1: keyword methods", [ATT, AS, *settings.KEYWORD_METHODS], [*scoring.NAMES][:4]
    ),
    "table2": Result([], score_tables.data),
    "table3": _scores("Table 3: methods", [*settings.TABLE_3], [*scoring.NAMES]),
    "main": _scores("ATT, AS, w/o wb and DAS", MAIN, [*scoring.NAMES]),
    "table4": _scores(
        "Table 4 and two controls",
        [AS, WITHOUT_WB, DAS, settings.UNSUPERVISED, settings.ADJUSTED],
        scoring.MAIN,
    ),
    "readings": _scores(
        "Readings of Algorithm 1",
        ["BiLSTM", settings.PRINTED, settings.RELEASED, settings.SLOT, DAS],
        scoring.MAIN,
    ),
    "figure1": _page(1, [ATT, AS]),
    "figure8": _page(8, [ATT, AS, DAS]),
    "figure9": _curve("Figure 9", "Keywords a label", settings.SIZES, [AS, DAS], with_size),
    "figure10": _curve(
        "Figure 10", "Share of the training rows", settings.SHARES, [ATT, AS, DAS], with_share
    ),
    "label_bias": Result(MAIN, curves.label_bias, "predictions for 100 rows"),
    "word_bias": Result(MAIN, curves.word_bias, "attention, % of an even share"),
    "plausibility": Result(MAIN, score_tables.plausibility, by_row=True),
    "training": Result(settings.SEARCHED, score_tables.training, by_row=True),
    "claims": Result(claims.METHODS, claims.table, by_row=True),
}


def _train(studies: Sequence[Study], methods: Sequence[str], flags: argparse.Namespace) -> None:
    """Fills each study's `done`."""
    pairs = list(itertools.product(studies, methods))
    baselines = {x: x[0].baseline(x[1]) for x in pairs if settings.SETTINGS[x[1]].baseline}
    planned = {x: list(x[0].planned(x[1])) for x in pairs if x not in baselines}
    every = [run for own in planned.values() for run in own]
    done = iter(runs.results(every, flags, list(baselines.values())))
    counts = {x: len(own) for x, own in planned.items()} | dict.fromkeys(baselines, 1)
    for (study, method), count in counts.items():
        study.done[method] = list(itertools.islice(done, count))


def main(arguments: list[str] | None = None) -> None:
    parser = settings.parser(__doc__, ["legal", "cmedtc"])
    parser.add_argument("results", nargs="+", choices=[*RESULTS, "all"])
    parser.add_argument("--seeds", type=int, default=5, help="For ATT, AS, w/o wb and DAS.")
    parser.add_argument("--other_seeds", type=int, default=1)
    parser.add_argument("--cases", type=Path, help="Labelled texts for Figures 1 and 8 to show.")
    parser.add_argument("--only", nargs="+", choices=settings.SETTINGS, metavar="METHOD")
    flags = parser.parse_args(arguments)
    chosen = {name: RESULTS[name] for name in RESULTS if {name, "all"} & set(flags.results)}
    methods = dict.fromkeys(method for result in chosen.values() for method in result.methods)
    studies = [Study(name, flags) for name in flags.sets]

    _train(studies, [method for method in methods if method in (flags.only or methods)], flags)

    for name, result in chosen.items():
        tables = []
        if not (result.by_row or set(result.methods) <= set(flags.only or methods)):
            print(f"{name} needs methods that --only leaves out.")
            continue
        for study in studies:
            if table := result.make(study):
                table.write(study.path(name))
                tables.append(table)
        if result.measure:
            curves.plot(tables, [result.measure] * len(tables), flags.out / f"{name}.png")


if __name__ == "__main__":
    with reported():
        main()
