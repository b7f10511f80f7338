"""The benchmark's first half: every method is tuned on validation rows and scored on test rows."""

import functools
import importlib
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from das_jax.data.corpus import Corpus
from das_jax.data.examples import Example
from experiments import jobs, scoring, splits, sweep

TITLES = {
    "das_jax": "das_jax",
    "das_jax_fast": "das_jax --fast",
    "svm": "Linear SVM",
    "fast_text": "fastText",
    "spacy_textcat": "spaCy",
    "torch_das": "PyTorch BiLSTM+DAS",
    "das_jax_bert": "das_jax with MiniLM",
}
OURS: dict[str, list[dict[str, Any]]] = {
    "das_jax": [{"pretrained.enabled": False}],  # No peer here has an encoder; see few_rows.
    "das_jax_fast": [{"fast": True}],
    "das_jax_bert": [
        {"model.encoder": "bert", "text.pretrained": "sentence-transformers/all-MiniLM-L6-v2"}
    ],
}
SLOW = ("spacy_textcat", "torch_das")  # These stop at a budget.
COSTLY = (*SLOW, "das_jax_bert")  # Only some data sets get these.
ONE_SEED = (*COSTLY, "das_jax_fast", "svm")  # An SVM's seed changes next to nothing.
CROSS_VALIDATED = ("movies",)  # Its test split is too small.

Run = dict[str, Any]


class Outcome(NamedTuple):
    tried: list[Run]  # One for each setting.
    runs: list[list[Run]]  # [seeds, folds], with the best setting.

    @property
    def predictions(self) -> list[list[str]]:
        return [[label for run in folds for label in run["predictions"]] for folds in self.runs]

    @property
    def seconds(self) -> float:
        """The whole command; for a peer with a budget, until its best validation score."""
        runs = [run for folds in self.runs for run in folds]
        slow = runs[0]["method"] in SLOW
        return float(np.mean([best_point(run)[0] if slow else run["seconds"] for run in runs]))


class Comparison(NamedTuple):
    judge: scoring.Judge
    outcomes: dict[str, Outcome]

    def mean(self, method: str, score: str) -> float:
        return self.judge.spread(self.outcomes[method].predictions, score).mean


def best_point(run: Run) -> tuple[float, float]:
    return max(run["curve"], key=lambda point: point[1])


def train(
    method: str,
    corpus: Corpus,
    folder: Path,
    setting: dict[str, Any],
    seed: int = 0,
    budget: float = 0,
    checkout: Path | None = None,
) -> Run:
    """Times one whole command, which runs in another release's `checkout` if one is given."""
    folder = folder.resolve()

    def work(folder: Path) -> Run:
        data, model = folder / "data", folder / "model"
        for leftover in data, model, folder / "cache":  # A resumed run's time would mean nothing.
            shutil.rmtree(leftover, ignore_errors=True)
        splits.write(data / "train.jsonl", corpus.train)
        if corpus.valid:
            splits.write(data / "valid.jsonl", corpus.valid)
        command = [*jobs.PEER, method, "train", data, model, json.dumps(setting), seed, budget]
        if method in OURS:
            fields = (f"--config.{k}={v}" for k, v in (setting | {"seed": seed}).items())
            command = [*jobs.PRODUCT, f"--data={data}", f"--workdir={model}", *fields]
        run = jobs.timed(command, checkout, DAS_JAX_CACHE=folder / "cache")  # Nothing compiled.
        shutil.rmtree(data)
        return run | {"method": method, "setting": setting, "model": str(model)}

    return sweep.remembered(folder, work)


def predicted(
    method: str, model: Path, test: Sequence[Example], folder: Path, checkout: Path | None = None
) -> list[str]:
    """The labels that a model's `predict` command gives, with its files in `folder`."""
    source, out = splits.write(folder / "texts.jsonl", test), folder / "out.jsonl"
    jobs.timed(jobs.predict_command(method, model, source, out), checkout)
    return [json.loads(line)["prediction"] for line in out.read_bytes().splitlines()]


def tested(run: Run, corpus: Corpus) -> Run:
    """The run with its predictions. Only a setting that won on validation gets this far."""
    model = Path(run["model"])
    work = functools.partial(predicted, run["method"], model, corpus.test)
    return run | {"predictions": sweep.remembered(model.parent / "test", work)}


def tuned(method: str, folds: list[Corpus], seeds: int, budget: float, out: Path) -> Outcome:
    settings = OURS.get(method) or importlib.import_module(f"experiments.peers.{method}").SETTINGS

    def run(setting: int, seed: int, fold: int) -> Run:
        folder = out / f"setting{setting}-seed{seed}-fold{fold}"
        return train(method, folds[fold], folder, settings[setting], seed, budget)

    tried = [run(setting, 0, 0) for setting in range(len(settings))]
    best = int(np.argmax([best_point(run)[1] for run in tried])) if len(tried) > 1 else 0
    if len(folds) > 1:  # One pass, in which each fold has its own seed.
        return Outcome(tried, [[tested(run(best, n, n), fold) for n, fold in enumerate(folds)]])
    count = 1 if method in ONE_SEED else seeds
    return Outcome(tried, [[tested(run(best, seed, 0), folds[0])] for seed in range(count)])


def folds_of(corpus: Corpus, name: str) -> list[Corpus]:
    everything = corpus.train + corpus.valid + corpus.test
    return list(splits.folds(everything)) if name in CROSS_VALIDATED else [corpus]


def compare(folds: list[Corpus], outcomes: dict[str, Outcome]) -> Comparison:
    test = [example for fold in folds for example in fold.test]
    return Comparison(scoring.Judge(test, folds[0].train), outcomes)
