"""Orbax checkpoints of the training state, one at the end of each epoch."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from das_jax.training.selection import History


class Checkpoints:
    def __init__(self, manager: ocp.CheckpointManager) -> None:
        self._manager = manager

    def save(self, epoch: int, arrays: Any, history: History) -> None:
        # Host arrays carry no device layout, so any number of devices can restore them.
        leaves = jax.device_get(jax.tree.leaves(arrays))
        args = ocp.args.Composite(
            arrays=ocp.args.StandardSave(leaves), history=ocp.args.JsonSave(history)
        )
        self._manager.save(epoch, args=args)

    def history(self) -> History:
        """That of the latest checkpoint; empty when nothing was saved."""
        if (step := self._manager.latest_step()) is None:
            return []
        args = ocp.args.Composite(history=ocp.args.JsonRestore())
        return self._manager.restore(step, args=args).history

    def arrays(self, like: Any) -> Any:
        leaves, structure = jax.tree.flatten(jax.device_get(like))
        args = ocp.args.Composite(arrays=ocp.args.StandardRestore(leaves))
        saved = self._manager.restore(self._manager.latest_step(), args=args)
        return jax.tree.unflatten(structure, saved.arrays)


@contextlib.contextmanager
def open_checkpoints(folder: Path) -> Iterator[Checkpoints]:
    policies = ocp.checkpoint_managers
    options = ocp.CheckpointManagerOptions(
        save_decision_policy=policies.FixedIntervalPolicy(1),
        preservation_policy=policies.LatestN(1),
        cleanup_tmp_directories=True,
        # The step donates its state, so a save in the background could read freed memory.
        enable_async_checkpointing=False,
    )
    with ocp.CheckpointManager(folder.resolve(), options=options) as manager:
        yield Checkpoints(manager)
