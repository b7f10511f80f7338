"""The product and its peers on the same splits, each in its own process.

python -m experiments.benchmark --data=FOLDER_OF_DATA_SETS

It writes benchmark-*.md, .csv and .tex, and benchmark.png. Nothing else should run meanwhile.
"""

import argparse
import functools
import importlib.util
from pathlib import Path
from typing import Any

from das_jax.data.corpus import Corpus
from das_jax.support.errors import reported
from experiments import accuracy, scaling, speed, splits, standings, sweep
from experiments.deception import speed as gender_speed
from experiments.tables import Table

# Seconds of training for the slow peers. The BiLSTM is left out where it cannot finish an epoch.
BUDGETS = {
    "legal": {"spacy_textcat": 75, "torch_das": 90},
    "cmedtc": {"spacy_textcat": 20, "torch_das": 30},
    "banking77": {"spacy_textcat": 20, "torch_das": 30, "das_jax_bert": 0},
    "movies": {"spacy_textcat": 20},
    "toyhom": {},
}
FULLY_TIMED = "legal"  # It also gets the audit, and training at the paper's shape.
GROWN = {"legal": "long texts", "cmedtc": "short texts"}
TABLES = "speed", "growth"
ALWAYS = "das_jax", "das_jax_fast", "svm"
GENDER = "gender"  # Only its training speed is measured.


class Plan:
    """The jobs of one data set. A job that needs another's result runs that one first."""

    def __init__(self, name: str, corpus: Corpus, flags: argparse.Namespace) -> None:
        self.name, self.corpus, self.flags = name, corpus, flags
        self.folds = accuracy.folds_of(corpus, name)
        allowed = BUDGETS.get(name, BUDGETS["legal"])
        others = [m for m in flags.methods if m not in accuracy.COSTLY or m in allowed]
        self.budgets = {m: allowed.get(m, 0) for m in (*ALWAYS, *others)}
        self.jobs: dict[str, sweep.Job] = {}
        for method, budget in self.budgets.items():
            work = functools.partial(accuracy.tuned, method, self.folds, flags.seeds, budget)
            self._add(method, [flags.seeds, budget, accuracy.OURS.get(method)], work)
        if "speed" in flags.tables:
            self._add("speed", [self.budgets, flags.texts, str(flags.earlier)], self._speed)
        if "growth" in flags.tables and name in GROWN:
            self._add("growth", flags.texts, self._growth)

    def result(self, job: str) -> Any:
        return sweep.finished(self.jobs[job], self.flags).result

    @functools.cached_property
    def comparison(self) -> accuracy.Comparison:
        outcomes = {method: accuracy.Outcome(*self.result(method)) for method in self.budgets}
        return accuracy.compare(self.folds, outcomes)

    def _add(self, job: str, key: Any, work: Any) -> None:
        key = [job, key, splits.fingerprint(self.corpus), len(self.folds)]
        self.jobs[job] = sweep.Job(f"{self.name}: {job}", key, work)

    def _speed(self, folder: Path) -> list[list[Any]]:
        race = speed.Race(self.folds[0], self.comparison, folder)
        rows = [*race.answering(self.flags.texts), *race.training(self.flags.earlier)]
        if self.name == FULLY_TIMED and importlib.util.find_spec("captum"):
            rows += race.against_pytorch()
        return [[row[0], self.name, *row[1:]] for row in rows]

    def _growth(self, folder: Path) -> Table:
        title, sizes = f"Growth, {GROWN[self.name]} ({self.name})", [1000, self.flags.texts]
        return scaling.table(title, self.corpus, sizes, self.name != "legal", folder)


def main(arguments: list[str] | None = None) -> None:
    parser, others = sweep.parser(__doc__, [*BUDGETS, GENDER]), list(accuracy.TITLES)[len(ALWAYS) :]
    parser.add_argument("--methods", nargs="*", default=others, choices=others, help="And the SVM.")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tables", nargs="*", default=TABLES, choices=TABLES, help="And scores.")
    parser.add_argument("--texts", type=int, default=100_000, help="The most to predict.")
    parser.add_argument("--earlier", type=Path, help="A checkout of a release to train against.")
    flags = parser.parse_args(arguments)
    names = [name for name in flags.sets if name != GENDER]
    plans = {name: Plan(name, splits.load(flags.data, name), flags) for name in names}
    jobs = [job for plan in plans.values() for job in plan.jobs.values()]
    if GENDER in flags.sets:
        jobs.append(gender_speed.job(flags.data / GENDER))
    done = sweep.run(jobs, flags)
    if GENDER in flags.sets:
        Table(*done[-1].result).write(flags.out / "benchmark-training-gender")
    if not plans:
        return

    comparisons = {name: plan.comparison for name, plan in plans.items()}
    tables = {
        "scores": standings.score_table(comparisons),
        "leads": standings.lead_table(comparisons),
    }
    if "speed" in flags.tables:
        rows = [row for plan in plans.values() for row in plan.result("speed")]
        tables["speed"] = speed.table(rows)
    for name, plan in plans.items():
        if "growth" in plan.jobs:
            tables[f"growth-{name}"] = Table(*plan.result("growth"))
    for name, table in tables.items():
        table.write(flags.out / f"benchmark-{name}")
    standings.plot(comparisons, flags.out / "benchmark.png")


if __name__ == "__main__":
    with reported():
        main()
