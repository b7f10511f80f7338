"""One run of a deception experiment. It leaves model/ in its folder, and gives the test scores."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax.classifier import evaluation
from das_jax.classifier.fit import fit
from das_jax.classifier.prepare import prepare
from das_jax.data.corpus import Corpus
from das_jax.inference import folder as model_folder
from das_jax.seq2seq.fit import fit as fit_translator
from das_jax.seq2seq.pairs import Pairs
from das_jax.training.selection import fell_short
from experiments import cells


def classifier(
    corpus: Corpus, config: ConfigDict, reference: Callable[[], Path] | None, folder: Path
) -> dict[str, Any]:
    """`reference` gives the folder of the unpenalised run, once that is done."""
    if reference:
        config = configs.load(config, {"deception.reference": reference()})
    start = time.perf_counter()
    model, history, *_ = fit(
        corpus,
        prepare(corpus, config, cells.store(folder), model_folder.load_reference(config)),
        folder,
    )
    seconds = time.perf_counter() - start
    model_folder.save(model, cells.cleared(folder))
    return evaluation.evaluate(model, corpus.test) | {
        "history": history,
        "fell_short": fell_short(history, config.optim.keep),
        "seconds": seconds,
    }


def translator(pairs: Pairs, config: ConfigDict, folder: Path) -> dict[str, Any]:
    start = time.perf_counter()
    model, history = fit_translator(pairs, config, folder)
    seconds = time.perf_counter() - start
    model_folder.save(model, cells.cleared(folder))
    return model.evaluate(pairs.test) | {"history": history, "seconds": seconds}
