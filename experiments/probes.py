"""Timings taken inside a process. `python -m experiments.probes NAME ARGUMENTS` prints JSON."""

import functools
import http.client
import json
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from das_jax.support import limits
from experiments import jobs
from experiments.peers import Rows

_WHOLE_EPOCH_SECONDS = 10


def _seconds(call: Callable[[list[str]], Any], texts: list[str], size: int) -> float:
    """For `size` texts at once. One text takes the median of many, after a pass to warm up."""

    def once(batch: list[str]) -> float:
        start = time.perf_counter()
        call(batch)
        return time.perf_counter() - start

    if size > 1:
        call(texts[:1000])
        return once(texts[:size])
    return statistics.median([once([text]) for text in texts[:300] * 2][len(texts[:300]) :])


def warm(method: str, model: str, source: str, *sizes: str) -> dict[str, list[float]]:
    """Seconds for a loaded model to answer each number of texts."""
    if method == "das_jax":
        from das_jax import DASClassifier

        estimator = DASClassifier.load(model)
        calls: dict[str, Any] = {"predict": estimator.predict, "explain": estimator.explain}
    else:
        import importlib

        calls = {
            "predict": importlib.import_module(f"experiments.peers.{method}").load(Path(model))
        }
    texts = Rows.read(Path(source)).texts
    return {name: [_seconds(call, texts, int(n)) for n in sizes] for name, call in calls.items()}


def served(model: str, source: str, *sizes: str) -> dict[str, list[float]]:
    """The same over HTTP on loopback, in requests of the most texts allowed."""
    texts = Rows.read(Path(source)).texts
    with jobs.serving(model) as (address, _):
        connection = http.client.HTTPConnection(address)

        def call(path: str, batch: list[str]) -> None:
            for start in range(0, len(batch), limits.REQUEST_TEXTS):
                body = json.dumps({"texts": batch[start : start + limits.REQUEST_TEXTS]})
                connection.request(
                    "POST", path, body.encode(), {"Content-Type": "application/json"}
                )
                reply = connection.getresponse()
                if not reply.read() or reply.status != 200:
                    raise RuntimeError(f"{path} answered {reply.status}")

        calls = {name: functools.partial(call, f"/{name}") for name in ("predict", "explain")}
        return {x: [_seconds(calls[x], texts, int(n)) for n in sizes] for x in calls}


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


def device_kind() -> str:
    import jax

    return jax.devices()[0].device_kind


def jax_training(source: str, _: str, precision: str) -> float:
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


def torch_training(source: str, padding: str, precision: str) -> float:
    from experiments.peers.torch_das import Trainer

    rows = Rows.read(Path(source))
    trainer = Trainer(rows, padding == "buckets", precision == "bfloat16", 1e-4)
    return _texts_per_second(
        len(rows.texts), trainer.epoch(), lambda b: b[1].shape[1], trainer.step
    )


def captum(model: str, source: str) -> float:
    from das_jax.inference import folder
    from experiments.peers import captum_gradients

    loaded, texts = folder.load(model), Rows.read(Path(source)).texts[:200]
    return captum_gradients.texts_per_second(texts, len(loaded.labels), loaded.network.config.width)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
