"""Several labels a text: the product against its peers, and against itself with one label a text.

python -m experiments.several_labels --data=FOLDER_OF_DATA_SETS

It writes several-*.md, .csv and .tex. The product runs with no pretrained term, so that no
method has a pretrained model. Each peer takes the best of five settings on the validation split,
by micro-F1 plus macro-F1.
"""

import functools
import itertools
import json
import os
import resource
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from das_jax.classifier import label_sets, metrics
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Examples
from das_jax.support.errors import reported
from experiments import jobs, splits, sweep
from experiments.peers.several import PEERS
from experiments.tables import Spread, Table

TITLES = {"svm": "Linear SVM a label", "libmultilabel": "LibMultiLabel", "fasttext": "fastText"}
SCORES = {"micro_f1": "Micro-F1", "macro_f1": "Macro-F1", "accuracy": "Exact sets"}
PROMISE = {"coverage": "Answered", "answered_accuracy": "Exactly right of those"}
ERRORS = {"calibration_error": "Calibration error: sets", "label_calibration_error": "Labels"}

Record = dict[str, Any]


def product(data: Path, test: Examples, seed: int, folder: Path) -> Record:
    """Trains and predicts. Seed 0 is the one that is timed, with an empty compilation cache."""
    environment = os.environ | ({} if seed else {"DAS_JAX_CACHE": str(folder / "cache")})

    def cpu_seconds(*arguments: str) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([*jobs.PRODUCT, *arguments], env=environment, check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    run, texts = folder / "run", splits.write(folder / "texts.jsonl", test)
    flags = [f"--data={data}", f"--workdir={run}", f"--config.seed={seed}"]
    flags.append("--config.pretrained.enabled=false")
    train = cpu_seconds("train", *flags)
    out = folder / "answers.jsonl"
    predict = cpu_seconds("predict", f"--model={run}", f"--data={texts}", f"--out={out}")
    # From the answers, as for the peers: metrics.json may leave out rows that have a near copy.
    rows = list(map(json.loads, out.read_bytes().splitlines()))
    answers = [tuple(x) if isinstance(x := row["prediction"], list) else x for row in rows]
    scores = json.loads((run / "metrics.json").read_bytes())["test"]
    scores |= metrics.classification_scores(test.labels, answers, {})
    return scores | {"train": train, "predict": predict}


def with_one_label(corpus: Corpus, folder: Path) -> Record:
    """The same texts, each with the rarest of its labels, which keeps about as many labels."""
    counts, given = corpus.train.counts(), corpus.splits
    if corpus.valid_is_from_train:
        given = {"train": corpus.train + corpus.valid, "test": corpus.test}
    for name, examples in given.items():
        given[name] = examples.recoded(lambda own: min(own, key=counts.__getitem__, default="no"))
        splits.write(folder / "data" / f"{name}.jsonl", given[name])
    return product(folder / "data", given["test"], 0, folder)


def peer(name: str, corpus: Corpus, seeds: int, folder: Path) -> dict[str, list[Record]]:
    """Scores a peer with its `own` threshold, and with a `tuned` one.

    That is one threshold for all labels, with the best label always given if validation favours it.
    """
    (train, settings, thresholds), labels = PEERS[name], corpus.labels
    numbers = {label: number for number, label in enumerate(labels)}
    # The product's n-gram term too is fitted again on rows that were held out of the training file.
    final = corpus.train + corpus.valid if corpus.valid_is_from_train else corpus.train

    @functools.cache
    def scores(setting: int, seed: int, tuning: bool) -> np.ndarray:
        rows, new = (corpus.train, corpus.valid) if tuning else (final, corpus.test)
        gold = rows.indicator(lambda label: numbers.get(label, -1), len(labels)).toarray() > 0
        return train(list(rows.texts), gold, seed, **settings[setting])(list(new.texts))

    def judged(setting: int, line: float, forced: bool, seed: int, tuning: bool) -> Record:
        found = scores(setting, seed, tuning)
        marks = (found > line) | (forced & (np.arange(len(labels)) == found.argmax(1)[:, None]))
        chosen = [tuple(labels[n] for n in own) for own in label_sets.marked_in(marks)]
        gold = (corpus.valid if tuning else corpus.test).labels
        every = metrics.classification_scores(gold, chosen, {})
        return {x: every[x] for x in SCORES} | {"choice": [settings[setting], line, forced]}

    def merit(choice: tuple[int, float, bool]) -> float:
        found = judged(*choice, 0, True)
        return found["micro_f1"] + found["macro_f1"]

    results = {}
    for kind, rules in ("own", (thresholds[:1], [False])), ("tuned", (thresholds, [False, True])):
        choices: Any = itertools.product(range(len(settings)), *rules)
        setting, line, forced = max(choices, key=merit)
        results[kind] = [judged(setting, line, forced, seed, False) for seed in range(seeds)]
    return results


def spreads(runs: list[Record], names: dict[str, str]) -> list[Spread]:
    return [Spread.of([100 * (run[name] or 0) for run in runs]) for name in names]


def main(arguments: list[str] | None = None) -> None:
    parser = sweep.parser(__doc__, ["charges", "divorce", "reuters"])
    parser.add_argument("--methods", nargs="*", default=list(PEERS), choices=list(PEERS))
    parser.add_argument("--seeds", type=int, default=3)
    flags = parser.parse_args(arguments)
    planned: dict[tuple[str, Any], sweep.Job] = {}
    for name in flags.sets:
        corpus = splits.load(flags.data, name)
        works: dict[Any, Any] = {"one label": functools.partial(with_one_label, corpus)}
        for seed in range(flags.seeds):
            works[seed] = functools.partial(product, flags.data / name, corpus.test, seed)
        works |= {x: functools.partial(peer, x, corpus, flags.seeds) for x in flags.methods}
        for what, work in works.items():
            key = ["several", what, splits.fingerprint(corpus), what in PEERS and flags.seeds]
            planned[name, what] = sweep.Job(f"{name}: {what}", key, work)
    done = sweep.run(list(planned.values()), flags)
    results = {key: each.result for key, each in zip(planned, done, strict=True)}

    scores, promises, times = [], [], []
    for name in flags.sets:
        runs = [results[name, seed] for seed in range(flags.seeds)]
        scores.append([name, "das_jax", *spreads(runs, SCORES)])
        for method, kind in itertools.product(flags.methods, ("own", "tuned")):
            title = TITLES[method] + ", threshold tuned" * (kind == "tuned")
            scores.append([name, title, *spreads(results[name, method][kind], SCORES)])
        promises.append([name, *spreads(runs, PROMISE | ERRORS)])
        pairs = ((runs[0][x], results[name, "one label"][x]) for x in ("train", "predict"))
        times.append([name, *(f"{ours:.1f} / {one:.1f} = {ours / one:.2f}" for ours, one in pairs)])
    tables = {
        "scores": Table("Test scores (%)", ["Data", "Method", *SCORES.values()], scores),
        "promise": Table("The promise (%)", ["Data", *(PROMISE | ERRORS).values()], promises),
        "time": Table("CPU seconds, several labels / one", ["Data", "train", "predict"], times),
    }
    for name, table in tables.items():
        table.write(flags.out / f"several-{name}")


if __name__ == "__main__":
    with reported():
        main()
