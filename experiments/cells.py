"""One training run as a job of a sweep."""

import dataclasses
import functools
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax.classifier import results
from das_jax.classifier.fit import fit
from das_jax.classifier.prepare import prepare
from das_jax.classifier.run_scores import score_run
from das_jax.data.corpus import Corpus
from das_jax.inference import folder as model_folder
from das_jax.seq2seq.pairs import Pairs
from das_jax.support import files
from das_jax.support.store import Store
from das_jax.training.selection import best_epoch
from experiments import baselines, splits, sweep


def job(name: str, corpus: Corpus, config: ConfigDict, baseline: str = "") -> sweep.Job:
    """Trains `config`, or a baseline on the tokens that it would read."""
    config = corpus.resolved(config)
    work = functools.partial(baselines.train, baseline) if baseline else train
    return sweep.Job(name, [baseline, key(corpus, config)], functools.partial(work, corpus, config))


def key(data: Corpus | Pairs, config: ConfigDict) -> Any:
    """What decides a run, wherever its files lie."""
    fields = {field: _content(value) for field, value in configs.flatten(config).items()}
    return [fields | {"data.path": ""}, splits.fingerprint(data)]


def store(folder: Path) -> Store:
    """One for all the jobs of a version of the code, so that each preparation is done once."""
    return Store(folder.parent / "store")


def cleared(folder: Path) -> Path:
    """Drops a trained job's checkpoints, and gives the place for its model."""
    for name in "model", "checkpoints":
        shutil.rmtree(folder / name, ignore_errors=True)
    return folder / "model"


def described(overrides: Mapping[str, Any]) -> str:
    return ", ".join(f"{field}={value}" for field, value in overrides.items())


def train(corpus: Corpus, config: ConfigDict, folder: Path) -> dict[str, Any]:
    """Leaves model/ in the folder. Gives the test labels, and how training went."""
    start = time.perf_counter()
    model, history, *_ = fitted = fit(
        corpus, prepare(corpus, config, store(folder), model_folder.load_reference(config)), folder
    )
    seconds = time.perf_counter() - start

    best = results.predict_all(model, corpus.test).best
    model_folder.save(model, cleared(folder))
    return {
        "predictions": [str(model.labels[number]) for number in best],
        "valid_macro_f1": score_run(dataclasses.replace(corpus, test=corpus.test[:0]), fitted)[
            "valid"
        ].scores["macro_f1"],
        "history": history,
        "epoch": best_epoch(history, config.optim.keep),
        "seconds": seconds,
    }


def _content(value: Any) -> Any:
    """A field that names a file counts by what is in the file."""
    if isinstance(value, str) and Path(value).expanduser().is_file():
        return files.digest(Path(value).expanduser())
    return value
