"""Timings taken inside a process. `python -m experiments.probes NAME ARGUMENTS` prints JSON."""

import functools
import http.client
import importlib
import json
import statistics
import sys
import timeit
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from experiments import jobs
from experiments.peers import Rows

_WHOLE_EPOCH_SECONDS, _LONE_TEXTS = 10, 300


def _median_seconds(call: Callable[[list[str]], Any], source: str) -> float:
    """For one text at a time. Other texts warm it up, so no cache has seen these."""
    texts = Rows.read(Path(source)).texts[: 2 * _LONE_TEXTS]
    seconds = [timeit.timeit(functools.partial(call, [text]), number=1) for text in texts]
    return statistics.median(seconds[len(texts) // 2 :])


def warm(method: str, model: str, source: str) -> float:
    """Seconds for a loaded model to answer one text."""
    if method.startswith("das_jax"):
        from das_jax import DASClassifier

        return _median_seconds(DASClassifier.load(model).predict, source)
    peer = importlib.import_module(f"experiments.peers.{method}")
    return _median_seconds(peer.load(Path(model)), source)


def served(method: str, model: str, source: str) -> float:
    """The same over HTTP on loopback."""
    with jobs.serving(model, "" if method.startswith("das_jax") else method) as (address, _):
        connection = http.client.HTTPConnection(address)

        def call(texts: list[str]) -> None:
            body = json.dumps({"texts": texts}).encode()
            connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            if not reply.read() or reply.status != 200:
                raise RuntimeError(f"/predict answered {reply.status}")

        return _median_seconds(call, source)


def _texts_per_second(
    texts: int, batches: Iterable[Any], length: Callable[[Any], int], step: Callable[[Any], Any]
) -> float:
    """Times an epoch. A slow one is extrapolated from every twelfth batch by length, run twice."""
    ordered = sorted(batches, key=length)
    seconds = [
        min(timeit.repeat(functools.partial(step, b), number=1, repeat=2)) for b in ordered[6::12]
    ]
    if (epoch := statistics.mean(seconds) * len(ordered)) < _WHOLE_EPOCH_SECONDS:
        epochs = timeit.repeat(lambda: list(map(step, ordered)), number=1, repeat=4)
        epoch = statistics.median(epochs[1:])  # The first compiles.
    return texts / epoch


def stepper(prepared: Any) -> tuple[Any, Callable[[Iterable[Any]], None]]:
    """Gives the network's task, and a function that trains on batches and waits for the last."""
    import jax

    from das_jax.classifier.network.task import initial_params, make_task
    from das_jax.classifier.network.term import NetworkTerm
    from das_jax.training import step

    term = NetworkTerm.untrained(prepared)
    task = make_task(term, prepared)
    optimiser = step.make_optimiser(prepared.config.optim, task.steps_per_epoch, {})
    update = step.make_step(task.loss, optimiser, prepared.config.optim.batch_size, 0)
    state = step.initial_state(initial_params(term, prepared), optimiser)

    def run(batches: Iterable[step.Batch]) -> None:
        nonlocal state
        for batch in batches:
            state, _ = update(state, batch)
        jax.block_until_ready(state)

    return task, run


def has_bfloat16() -> bool:
    import jax

    from das_jax.pretrained.sentences import has_fast_bfloat16

    return jax.default_backend() != "cpu" or has_fast_bfloat16()


def device_kind() -> str:
    import jax

    return jax.devices()[0].device_kind


def jax_training(source: str, precision: str) -> float:
    from das_jax import config as configs
    from das_jax.classifier.prepare import prepare
    from das_jax.cli import process
    from das_jax.data.corpus import Corpus
    from das_jax.data.examples import Example, Examples

    process.tune()
    examples = Examples.of(list(map(Example, *Rows.read(Path(source)))))
    corpus = Corpus(source, examples, examples[:0], examples[:0])
    prepared = prepare(
        corpus, configs.load("paper", {"text.vectors": "random", "optim.precision": precision})
    )
    task, run = stepper(prepared)
    run([next(task.batches(1))])
    return _texts_per_second(
        task.examples, task.batches(1), lambda b: b["mask"].shape[1], lambda b: run([b])
    )


def torch_training(source: str, precision: str) -> float:
    from experiments.peers.torch_das import Trainer

    rows = Rows.read(Path(source))
    trainer = Trainer(rows, True, precision == "bfloat16", 1e-4)
    return _texts_per_second(
        len(rows.texts), trainer.epoch(), lambda b: b[1].shape[1], trainer.step
    )


def captum(model: str, source: str, one_out: str) -> float:
    from das_jax.inference import folder
    from experiments.peers import captum_gradients

    loaded, texts = folder.load(model), Rows.read(Path(source)).texts
    shape = len(loaded.labels), loaded.network.config.width
    return captum_gradients.audit_seconds(texts, *shape, float(one_out))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
