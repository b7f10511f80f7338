"""Examples a second on the gender task, beside PyTorch at the same shape. The two take turns."""

import functools
import statistics
import time
import timeit
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax.classifier.network.term import NetworkTerm
from das_jax.classifier.prepare import prepare
from das_jax.data.corpus import Corpus, load_corpus
from experiments import cells, probes, sweep
from experiments.deception.settings import BILSTM, MODELS, VECTORS
from experiments.tables import Table

_TURNS = 5
_SINGLE_TEXTS = 300  # A sample is enough at the authors' batch size.


def job(path: Path) -> sweep.Job:
    """With no such folder, the data is downloaded."""
    # Without token dropout, so that both read the same tokens.
    fields = {"data.path": path if path.is_dir() else "", "optim.token_dropout": 0}
    config = configs.load("gender", fields)
    corpus = load_corpus(config)
    key = ["speed", cells.key(corpus, config)]
    return sweep.Job("gender: speed", key, lambda _: table(corpus, config))


def table(corpus: Corpus, config: ConfigDict) -> Table:
    rows = [[m, *_rates(corpus, configs.load(config, MODELS[m]))] for m in (VECTORS, BILSTM)]
    header = ["Model", "das_jax", "PyTorch", "Ratio", "PyTorch, one text a step", "First epoch, s"]
    return Table("Training on gender, examples a second", header, rows)


def _rates(corpus: Corpus, config: ConfigDict) -> list[Any]:
    from experiments.peers import torch_deception as peer

    prepared = prepare(corpus, config)
    (task, our_steps), shape = probes.stepper(prepared), prepared.config.model
    inputs = NetworkTerm.untrained(prepared).inputs(prepared.train)
    assert inputs.marked is not None
    ids, marked = (np.split(x, inputs.bounds[1:-1]) for x in (inputs.pieces[:, 0], inputs.marked))
    batched = functools.partial(peer.batches, ids, marked, prepared.gold)
    theirs = peer.Trainer(
        len(prepared.vocabulary), shape.width, shape.hidden * (shape.encoder == "bilstm")
    )

    def their_steps(batches: Iterable[Any]) -> None:
        for batch in batches:
            theirs.step(batch)

    def rate(steps: Callable[[Any], None], batches: Iterable[Any], texts: int) -> float:
        return texts / timeit.timeit(functools.partial(steps, batches), number=1)

    start, count = time.perf_counter(), len(corpus.train)
    rate(our_steps, task.batches(1), count)
    first, sorted_batches = time.perf_counter() - start, batched(config.optim.batch_size)
    turns = [
        (rate(our_steps, task.batches(epoch), count), rate(their_steps, sorted_batches, count))
        for epoch in range(_TURNS)
    ]
    single = batched(1)[:: max(count // _SINGLE_TEXTS, 1)]
    ours, torch = map(statistics.median, zip(*turns, strict=True))
    ratios = sorted(a / b for a, b in turns)
    ratio = f"{statistics.median(ratios):.1f}x ({ratios[0]:.1f} to {ratios[-1]:.1f})"
    return [
        round(ours),
        round(torch),
        ratio,
        round(rate(their_steps, single, len(single))),
        round(first, 1),
    ]
