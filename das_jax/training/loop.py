"""The training loop: epochs, validation and early stopping."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from das_jax.support import parallel
from das_jax.support.errors import UserError
from das_jax.training.hosts import ALONE, Hosts
from das_jax.training.journal import Journal, Progress
from das_jax.training.selection import History, best_epoch, contenders
from das_jax.training.step import (
    Batch,
    Loss,
    Params,
    Step,
    Tally,
    initial_state,
    make_optimiser,
    make_step,
)


@dataclasses.dataclass(frozen=True)
class Task:
    """What the loop needs to train one model."""

    loss: Loss
    batches: Callable[[int], Iterator[Batch]]  # The same ones whenever an epoch is asked for.
    validate: Callable[[Params], dict[str, float]]  # Empty when there is nothing to validate on.
    examples: int
    steps_per_epoch: int
    rate_shares: Mapping[str, float] = dataclasses.field(default_factory=dict)
    hosts: Hosts = ALONE  # Those that share its batches and its validation.
    # Tasks that share this dict use the first one's loss and schedule, and compile them only once.
    programs: dict[Any, Any] = dataclasses.field(default_factory=dict)


def train(
    task: Task, params: Params, config: ConfigDict, seed: int, folder: Path | None
) -> tuple[Params, History]:
    """Trains, and gives the best epoch's parameters. With a `folder` it logs, saves and resumes."""
    if (sharing := (config.micro_batches, task.hosts.count > 1)) not in task.programs:
        optimiser = make_optimiser(config, task.steps_per_epoch * config.epochs, task.rate_shares)
        task.programs[sharing] = (
            optimiser,
            make_step(task.loss, optimiser, config.batch_size, seed, *sharing),
        )
    optimiser, step = task.programs[sharing]
    with Journal(folder, config, task.examples, task.hosts) as journal, _memory_explained():
        progress = journal.resume(initial_state(params, optimiser))
        while not finished(progress.history, config):
            epoch = len(progress.history) + 1
            _run_epoch(step, task.batches(epoch), progress, journal)
            params = jax.tree.map(lambda leaf: leaf.copy(), jax.device_get(progress.state.params))
            scores = {f"train_{name}": x / task.examples for name, x in progress.totals.items()}
            scores |= {f"valid_{name}": value for name, value in task.validate(params).items()}
            history = [*progress.history, {"epoch": epoch, **scores}]
            kept = {n: progress.kept.get(n, params) for n in contenders(history, config.keep)}
            progress = Progress(progress.state, kept, history)
            journal.log(epoch, scores)
            journal.save(progress)
            journal.stop_if_asked()
    return progress.kept[best_epoch(progress.history, config.keep)], progress.history


@contextlib.contextmanager
def _memory_explained() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "Out of memory" not in str(error):
            raise
        raise UserError(
            "A training step does not fit the device's memory. Repeat the command with a higher "
            "--config.optim.micro_batches, which leaves the result as it is."
        ) from error


def finished(history: History, config: ConfigDict) -> bool:
    """Whether a run with this `optim` section stops after these epochs."""
    waited = len(history) - best_epoch(history, config.keep) if history else 0
    return len(history) >= config.epochs or 0 < config.patience <= waited


def _run_epoch(step: Step, batches: Iterator[Batch], progress: Progress, journal: Journal) -> None:
    """Takes `progress` to the end of the epoch under way."""
    pending: list[Tally] = []

    def record(leave: int) -> None:
        while len(pending) > leave:
            examples, _, terms = pending.pop(0).read()
            for name, value in terms.items():
                for total in "loss", name:
                    progress.totals[total] = progress.totals.get(total, 0.0) + value
            if not math.isfinite(progress.totals["loss"]):
                raise UserError(
                    f"The loss stopped being finite in epoch {len(progress.history) + 1}. Train "
                    "again with a lower --config.optim.learning_rate."
                )
            progress.batches += 1
            progress.examples += examples
            journal.advance(examples)

    before = None
    for batch in parallel.prefetched(itertools.islice(batches, progress.batches, None)):
        progress.state, tally = step(progress.state, batch, bool(journal.signal))
        pending.append(tally)
        record(leave=1)  # One step behind, so that the devices never wait for Python.
        # The request came through the step, so every host hears it at the same one.
        stopping, before = before is not None and before.read()[1], tally
        if stopping or journal.save_is_due:
            record(leave=0)
            journal.save(progress)
        if stopping:
            journal.stop_if_asked()
    record(leave=0)
