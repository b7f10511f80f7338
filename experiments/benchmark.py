"""The product and its peers on the same splits, each in its own process.

python -m experiments.benchmark --data=FOLDER_OF_DATA_SETS

It writes benchmark-*.md, .csv and .tex, and benchmark.png. Nothing else should run meanwhile.
"""

import argparse
import functools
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
}
TIMED = {"legal": "long texts", "cmedtc": "short texts"}
GENDER = "gender"  # Only its training speed is measured.


class Plan:
    """The jobs of one data set. A job that needs another's result runs that one first."""

    def __init__(self, name: str, corpus: Corpus, flags: argparse.Namespace) -> None:
        self.name, self.corpus, self.flags = name, corpus, flags
        self.folds = accuracy.folds_of(corpus, name)
        allowed = BUDGETS.get(name, BUDGETS["legal"])
        others = [m for m in flags.methods if m not in accuracy.ONE_SEED or m in allowed]
        self.budgets = {m: allowed.get(m, 0) for m in ("das_jax", "svm", *others)}
        self.jobs: dict[str, sweep.Job] = {}
        for method, budget in self.budgets.items():
            work = functools.partial(accuracy.tuned, method, self.folds, flags.seeds, budget)
            self._add(method, [flags.seeds, budget, accuracy.OURS.get(method)], work)
        self._add("few rows", flags.seeds, self._few_rows)
        if name in TIMED:
            self._add("speed", [self.budgets, flags.sizes], self._speed)
            self._add("scaling", flags.sizes, self._scaling)

    def result(self, job: str) -> Any:
        return sweep.finished(self.jobs[job], self.flags).result

    @functools.cached_property
    def comparison(self) -> accuracy.Comparison:
        outcomes = {method: accuracy.Outcome(*self.result(method)) for method in self.budgets}
        return accuracy.compare(self.folds, outcomes)

    def _add(self, job: str, key: Any, work: Any) -> None:
        key = [job, key, splits.fingerprint(self.corpus), len(self.folds)]
        self.jobs[job] = sweep.Job(f"{self.name}: {job}", key, work)

    def _few_rows(self, folder: Path) -> list[str]:
        svm = accuracy.Outcome(*self.result("svm")).runs[0][0]
        return accuracy.few_rows(self.corpus, svm["setting"], folder, self.flags.seeds)

    def _speed(self, folder: Path) -> dict[str, Table]:
        given, title = (self.corpus, self.comparison, folder), f"{TIMED[self.name]} ({self.name})"
        found = {"answering": speed.interface_table(f"Answering {title}", *given, self.flags.sizes)}
        if self.name == "legal" and "torch_das" in self.budgets:
            found["training"] = speed.training_table(*given)
        return found

    def _scaling(self, folder: Path) -> dict[str, Table]:
        title, short = f"Growth, {TIMED[self.name]} ({self.name})", self.name != "legal"
        return {"scaling": scaling.table(title, self.corpus, self.flags.sizes[1:], short, folder)}


def main(arguments: list[str] | None = None) -> None:
    parser, others = sweep.parser(__doc__, [*BUDGETS, GENDER]), list(accuracy.TITLES)[2:]
    parser.add_argument("--methods", nargs="*", default=others, choices=others, help="And the SVM.")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 1000, 100_000])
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
    few = [[name, *plan.result("few rows")] for name, plan in plans.items()]
    tables = {
        "scores": standings.score_table(comparisons),
        "leads": standings.lead_table(comparisons),
        "few-rows": Table("With 200 training rows", ["Data", "das_jax", "Linear SVM"], few),
    }
    for name in filter(TIMED.__contains__, plans):
        timed = plans[name].result("speed") | plans[name].result("scaling")
        tables |= {f"{kind}-{name}": Table(*table) for kind, table in timed.items()}
    for name, table in tables.items():
        table.write(flags.out / f"benchmark-{name}")
    standings.plot(comparisons, flags.out / "benchmark.png")


if __name__ == "__main__":
    with reported():
        main()
