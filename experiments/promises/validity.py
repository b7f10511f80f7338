"""Does the promise hold, and does the interval cover the score, on fresh rows?"""

import argparse
import functools
import itertools
from pathlib import Path
from typing import Any

import numpy as np

from das_jax import config as configs
from das_jax.classifier import evaluation
from das_jax.classifier.fit import fit
from das_jax.classifier.prepare import prepare
from das_jax.classifier.run_scores import score_run
from das_jax.data import writers
from das_jax.data.corpus import load_corpus
from das_jax.data.examples import Examples
from das_jax.data.trained_rows import TrainedRows
from experiments import splits, sweep
from experiments.promises import draws
from experiments.tables import Spread, Table

_KEPT = ("accuracy", "macro_f1", "coverage", "answered_accuracy", "intervals")

Result = dict[str, Any]


@functools.cache
def pool(root: Path, name: str) -> Examples:
    corpus = splits.load(root, name)
    everything = corpus.train + corpus.valid + corpus.test
    return everything[everything.distinct()]


def trial(drawn: draws.Draw, fields: dict[str, Any], folder: Path) -> Result:
    """Trains on the drawn file as `das-jax train` does, with no flag that names its fault."""
    path = folder / "rows.jsonl"
    path.unlink(missing_ok=True)
    writers.write_records(path, dict, drawn.rows)
    config = configs.load(fields, {"data.path": path})
    corpus = load_corpus(config)
    fitted = fit(corpus, prepare(corpus, config))
    reported = score_run(corpus, fitted)["test"].scores
    every = Examples.of(drawn.fresh)
    # Scores and promise are for texts without a near copy in training, which are the harder ones.
    is_new = TrainedRows.of(corpus, near=True).unseen(every, None)
    judged = evaluation.judge(fitted.model, every)
    fresh = evaluation.evaluate(fitted.model, every[is_new], judged.take(is_new))
    whole = evaluation.evaluate(fitted.model, every, judged)
    # A mean over labels can be compared only over the same labels: those of the training file.
    fresh["macro_f1"] = float(
        np.mean([x["f1"] for x in fresh["per_label"].values() if x["train_rows"]])
    )
    return {
        "target": config.abstain.target_accuracy,
        "reported": {name: reported[name] for name in _KEPT},
        "fresh": {name: fresh[name] for name in _KEPT},
        "with_near_copies": {name: whole[name] for name in _KEPT},
    }


def jobs(flags: argparse.Namespace) -> list[sweep.Job]:
    """One job a draw. The sets take turns; only long texts are cut into passages."""
    found = []
    cells = itertools.product(range(flags.draws), flags.rows, flags.kinds)
    for seed, (turn, rows, kind) in enumerate(cells, flags.first_seed):
        names = flags.long_sets if kind == "grouped" else flags.sets
        name = names[(turn + flags.rows.index(rows)) % len(names)]
        key = {"set": name, "kind": kind, "rows": rows, "fresh": flags.fresh, "seed": seed}
        key["fields"] = dict(flags.overrides) | {"seed": seed}

        def work(folder: Path, key: Result = key) -> Result:
            given = key["kind"], key["rows"], key["fresh"], key["seed"]
            drawn = draws.draw(pool(flags.data, key["set"]), *given)
            return key | trial(drawn, key["fields"], folder)

        found.append(sweep.Job(f"promise {name}, {kind}, {rows} rows, seed {seed}", key, work))
    return found


def table(results: list[Result]) -> Table:
    """Counts the broken promises and the intervals that cover, by kind of file and by size."""
    header = ["Training file", "Draws", "With a promise", "Promise broken", "Fresh rows answered"]
    header += ["Accuracy covered", "Macro-F1 covered", "Reported less fresh accuracy"]
    header += ["Accuracy covered, with near copies", "Gain from near copies"]
    chosen: dict[str, list[Result]] = {}
    for name, shown in ("kind", "{}"), ("rows", "{:,} rows"):
        for result in results:
            chosen.setdefault(shown.format(result[name]), []).append(result)
    rows = [[name, *_counts(own)] for name, own in (chosen | {"All": results}).items()]
    return Table("Promises and intervals on fresh rows", header, rows)


def _counts(results: list[Result]) -> list[Any]:
    def covered(name: str, rows: str = "fresh") -> int:
        ends = ((*x["reported"]["intervals"][name], x[rows][name]) for x in results)
        return sum(low <= score <= high for low, high, score in ends)

    def above_fresh(rows: str) -> Spread:
        gaps = [x[rows]["accuracy"] - x["fresh"]["accuracy"] for x in results]
        return Spread.of(100 * np.array(gaps))

    promised = [x for x in results if x["fresh"]["coverage"]]
    broken = sum(x["fresh"]["answered_accuracy"] < x["target"] for x in promised)
    coverage = np.array([x["fresh"]["coverage"] for x in results])
    counts = len(results), len(promised), broken
    covers = map(covered, ("accuracy", "macro_f1"))
    with_copies = covered("accuracy", "with_near_copies"), above_fresh("with_near_copies")
    return [*counts, Spread.of(100 * coverage), *covers, above_fresh("reported"), *with_copies]
