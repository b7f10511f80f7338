"""Orbax checkpoints of a run's progress. They hold host arrays, so any devices can restore them."""

import contextlib
import json
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from das_jax.support.errors import UserError

Notes = dict[str, Any]  # JSON.

_KEPT = 2  # So that a damaged one costs only the work since the one before.


class Checkpoints:
    """Saves and restores a run's arrays and notes, with a checksum."""

    def __init__(self, manager: ocp.CheckpointManager) -> None:
        self._manager = manager

    def save(self, notes: Notes, arrays: Any) -> None:
        """Writes a new checkpoint."""
        leaves = jax.device_get(jax.tree.leaves(arrays))
        checked = notes | {"crc32": _checksum(notes, leaves)}
        args = ocp.args.Composite(
            arrays=ocp.args.StandardSave(leaves), history=ocp.args.JsonSave(checked)
        )
        try:
            self._manager.save((self._manager.latest_step() or 0) + 1, args=args)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            raise UserError(
                f"Could not save a checkpoint in {self._manager.directory}. Check the free disk "
                f"space, and repeat the command to go on from the last one. ({_brief(error)})"
            ) from error

    def restore(self, like: Callable[[Notes], Any]) -> tuple[Notes, Any] | None:
        """The newest sound checkpoint. `like` gives arrays of the shapes that go with its notes."""
        steps = sorted(self._manager.all_steps(), reverse=True)
        for step in steps:
            try:
                return self._read(step, like)
            except Exception as error:  # Damage can take any form in Orbax and TensorStore.
                if step == steps[-1]:
                    raise UserError(
                        f"No checkpoint in {self._manager.directory} can be read. Put back a copy "
                        f"of that folder, or remove it to train from the start. ({_brief(error)})"
                    ) from error
                print(f"Checkpoint {step} is damaged, so the one before it is used.")
        return None

    def _read(self, step: int, like: Callable[[Notes], Any]) -> tuple[Notes, Any]:
        def item(**args: Any) -> Any:
            return self._manager.restore(step, args=ocp.args.Composite(**args))

        stored = item(history=ocp.args.JsonRestore()).history
        # Formats 1 and 2 saved at the end of an epoch, with only the history and no checksum.
        earlier = isinstance(stored, list)
        notes = {"history": stored} if earlier else stored
        checksum = None if earlier else notes.pop("crc32")
        leaves = item(arrays=ocp.args.StandardRestore()).arrays
        if not earlier and checksum != _checksum(notes, leaves):
            raise ValueError("its checksum is wrong")
        # Formats 1 to 3 also hold biases that cancel in a softmax. Each stands before its own
        # kernel, which has another shape, so matching the shapes in order passes over them.
        left = iter(leaves)
        return notes, jax.tree.map(
            lambda wanted: next(x for x in left if np.shape(x) == np.shape(wanted)), like(notes)
        )


def _checksum(notes: Notes, leaves: list[np.ndarray]) -> int:
    checksum = zlib.crc32(json.dumps(notes, sort_keys=True).encode())
    for leaf in leaves:
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum


def _brief(error: Exception) -> str:
    """TensorStore's messages run to pages, with the system's reason somewhere inside."""
    reason = re.search(r"OS error[^]]*", str(error))
    return reason[0] if reason else " ".join(str(error).split())[:100]


@contextlib.contextmanager
def open_checkpoints(folder: Path) -> Iterator[Checkpoints]:
    """For the leading process alone: the others neither write nor wait."""
    policies, own = ocp.checkpoint_managers, jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=own, active_processes={own})
    options = ocp.CheckpointManagerOptions(
        save_decision_policy=policies.FixedIntervalPolicy(1),
        preservation_policy=policies.LatestN(_KEPT),
        cleanup_tmp_directories=True,
        # The step donates its state, so a save in the background could read freed memory.
        enable_async_checkpointing=False,
        create=False,
        multiprocessing_options=alone,
    )
    arrays = ocp.StandardCheckpointHandler(multiprocessing_options=alone)
    notes = ocp.JsonCheckpointHandler(multiprocessing_options=alone)
    handlers = ocp.handlers.DefaultCheckpointHandlerRegistry()
    for args in ocp.args.StandardSave, ocp.args.StandardRestore:
        handlers.add("arrays", args, arrays)
    for args in ocp.args.JsonSave, ocp.args.JsonRestore:
        handlers.add("history", args, notes)
    folder.mkdir(parents=True, exist_ok=True)
    with ocp.CheckpointManager(
        folder.resolve(), options=options, handler_registry=handlers
    ) as manager:
        yield Checkpoints(manager)
