"""Reruns a table or figure of the DAS paper, or all of them.

python -m experiments.das table3 --preset=small --data=FOLDER --sets legal cmedtc
python -m experiments.das all --preset=paper --sets cail2018 medical_dialogue
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from das_jax.support.errors import reported
from experiments import scoring, sweep
from experiments.das import cases, claims, curves, score_tables, settings
from experiments.das.settings import AS, ATT, DAS, MAIN, WITHOUT_WB, with_share, with_size
from experiments.das.study import Study
from experiments.tables import Table


class Result(NamedTuple):
    methods: Sequence[str]  # The runs that it needs.
    make: Callable[[Study], Table | None]
    measure: str = ""  # With this on its y axis, the table is plotted too.


def _scores(title: str, methods: Sequence[str], names: Sequence[str]) -> Result:
    return Result(methods, functools.partial(score_tables.scores, title, methods, names))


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
    "table4": _scores(
        "Table 4 and two controls",
        [AS, WITHOUT_WB, DAS, settings.UNSUPERVISED, settings.ADJUSTED],
        scoring.MAIN,
    ),
    "readings": _scores(
        "Algorithm 1 as printed",
        ["BiLSTM", settings.PRINTED, DAS],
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
    "plausibility": Result(MAIN, functools.partial(score_tables.plausibility, MAIN)),
    "claims": Result(claims.METHODS, claims.table),
}


def main(arguments: list[str] | None = None) -> None:
    parser = sweep.parser(__doc__, ["legal", "cmedtc"])
    parser.add_argument("results", nargs="+", choices=[*RESULTS, "all"])
    parser.add_argument("--preset", default="small", help="small, paper, or a config file.")
    sweep.add_overrides(parser)
    parser.add_argument("--seeds", type=int, default=3, help="For ATT, AS, w/o wb and DAS.")
    parser.add_argument("--other_seeds", type=int, default=1)
    parser.add_argument("--cases", type=Path, help="Labelled texts for Figures 1 and 8 to show.")
    flags = parser.parse_args(arguments)
    chosen = {name: RESULTS[name] for name in RESULTS if {name, "all"} & set(flags.results)}
    methods = dict.fromkeys(method for result in chosen.values() for method in result.methods)
    studies = [Study(name, flags) for name in flags.sets]

    planned = [(study, method, study.jobs(method)) for study in studies for method in methods]
    done = iter(sweep.run([job for *_, jobs in planned for job in jobs], flags))
    for study, method, jobs in planned:
        study.done[method] = list(itertools.islice(done, len(jobs)))

    for name, result in chosen.items():
        tables = []
        for study in studies:
            if table := result.make(study):
                table.write(study.path(name))
                tables.append(table)
        if result.measure:
            curves.plot(tables, result.measure, flags.out / f"{name}.png")


if __name__ == "__main__":
    with reported():
        main()
