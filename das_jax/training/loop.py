"""The training loop: epochs, validation, early stopping, checkpoints and logs."""

import collections
import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import jax
from ml_collections import ConfigDict
from tqdm import tqdm

from das_jax.errors import UserError
from das_jax.training.selection import History, best_epoch, contenders
from das_jax.training.step import (
    Batch,
    Loss,
    Params,
    State,
    Terms,
    initial_state,
    make_optimiser,
    make_step,
)


@dataclasses.dataclass(frozen=True)
class Task:
    loss: Loss
    batches: Callable[[int], Iterator[Batch]]  # The same ones whenever an epoch is asked for.
    validate: Callable[[Params], dict[str, float]]  # Empty when there is nothing to validate on.
    examples: int
    steps_per_epoch: int
    rate_shares: Mapping[str, float] = dataclasses.field(default_factory=dict)


def train(
    task: Task, params: Params, config: ConfigDict, seed: int, folder: Path | None
) -> tuple[Params, History]:
    """Gives the best parameters. With a `folder`, it shows progress, logs, saves and resumes."""
    optimiser = make_optimiser(config, task.steps_per_epoch * config.epochs, task.rate_shares)
    step = make_step(task.loss, optimiser, config.batch_size, seed)
    state = initial_state(params, optimiser)
    kept: dict[int, Params] = {}  # By epoch.
    history: History = []
    with contextlib.ExitStack() as stack:
        if folder:
            from tensorboardX import SummaryWriter

            from das_jax.training.checkpoints import open_checkpoints

            checkpoints = stack.enter_context(open_checkpoints(folder / "checkpoints"))
            if history := checkpoints.history():
                like = dict.fromkeys(contenders(history, config.keep), params)
                state, kept = checkpoints.arrays((state, like))
            board = stack.enter_context(SummaryWriter(str(folder / "tensorboard")))
        bar = stack.enter_context(
            tqdm(
                desc="Training",
                total=task.examples * config.epochs,
                initial=task.examples * len(history),
                unit=" texts",
                disable=None if folder else True,
            )
        )
        while not _finished(history, config):
            epoch = len(history) + 1
            state, terms = _run_epoch(step, state, task.batches(epoch), epoch, bar)
            params = jax.tree.map(lambda leaf: leaf.copy(), jax.device_get(state.params))
            scores = {f"train_{name}": total / task.examples for name, total in terms.items()}
            scores |= {f"valid_{name}": value for name, value in task.validate(params).items()}
            history.append({"epoch": epoch, **scores})
            kept = {number: kept.get(number, params) for number in contenders(history, config.keep)}
            if folder:
                line = ", ".join(f"{k.replace('_', ' ', 1)} {v:.3f}" for k, v in scores.items())
                bar.write(f"Epoch {epoch}/{config.epochs}: {line}")
                for name, value in scores.items():
                    board.add_scalar(name.replace("_", "/", 1), value, epoch)
                checkpoints.save(epoch, (state, kept), history)
    return kept[best_epoch(history, config.keep)], history


def _finished(history: History, config: ConfigDict) -> bool:
    waited = len(history) - best_epoch(history, config.keep) if history else 0
    return len(history) >= config.epochs or 0 < config.patience <= waited


def _run_epoch(
    step: Callable[[State, Batch], tuple[State, Terms]],
    state: State,
    batches: Iterator[Batch],
    epoch: int,
    bar: tqdm,
) -> tuple[State, dict[str, float]]:
    totals: dict[str, float] = collections.defaultdict(float)

    def record(terms: Terms) -> None:
        for name, value in jax.device_get(terms).items():
            totals[name] += float(value)
            totals["loss"] += float(value)
        if not math.isfinite(totals["loss"]):
            raise UserError(
                f"The loss stopped being finite in epoch {epoch}. Train again with a lower "
                "--config.optim.learning_rate."
            )

    pending: Terms = {}
    for batch in batches:
        state, terms = step(state, batch)
        record(pending)  # One step behind, so that the next batch is made while this one runs.
        pending = terms
        bar.update(int(batch["weight"].sum()))
    record(pending)
    return state, totals
