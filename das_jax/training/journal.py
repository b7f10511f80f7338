"""A training run's dealings with its folder and its user: checkpoints, logs, progress, signals."""

import contextlib
import dataclasses
import signal
import time
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from tqdm import tqdm

from das_jax.support.errors import Stopped, handling
from das_jax.training import devices
from das_jax.training.hosts import Hosts
from das_jax.training.selection import History, contenders
from das_jax.training.step import Params, State


@dataclasses.dataclass
class Progress:
    """All that a run needs in order to go on."""

    state: State
    kept: dict[int, Params] = dataclasses.field(default_factory=dict)  # By epoch.
    history: History = dataclasses.field(default_factory=list)
    batches: int = 0  # Those done of the epoch under way,
    examples: int = 0  # their examples,
    totals: dict[str, float] = dataclasses.field(default_factory=dict)  # and their losses.


_NOTED = ("history", "batches", "examples", "totals")


class Journal(contextlib.ExitStack):
    """Checkpoints, logs and signals of a run with a folder. Only process 0 writes."""

    def __init__(self, folder: Path | None, optim: ConfigDict, examples: int, hosts: Hosts) -> None:
        super().__init__()
        self._folder, self._optim, self._examples, self._hosts = folder, optim, examples, hosts
        self._writes, self._saved_at = bool(folder) and hosts.leads, time.monotonic()
        self.signal = 0  # One that has asked this process to end.

    def resume(self, start: State) -> Progress:
        """Where the folder's run had got to, or else `start`; the same on every host."""
        if not self._folder:
            return Progress(start)

        def like(notes: dict[str, Any]) -> tuple[State, dict[int, Params]]:
            epochs = contenders(notes["history"], self._optim.keep) if notes["history"] else []
            return start, dict.fromkeys(epochs, start.params)

        found = None
        if self._writes:
            from tensorboardX import SummaryWriter

            from das_jax.training.checkpoints import open_checkpoints

            self._checkpoints = self.enter_context(open_checkpoints(self._folder / "checkpoints"))
            found = self._checkpoints.restore(like)
            self._board = self.enter_context(SummaryWriter(str(self._folder / "tensorboard")))
        notes = self._hosts.gather(found[0] if found else {"history": []})[0]
        arrays = found[1] if found else like(notes)
        arrays = devices.from_leader(arrays) if self._hosts.count > 1 else arrays
        progress = Progress(*arrays, **notes)
        if self._writes:
            total = self._examples * self._optim.epochs
            done = self._examples * len(progress.history) + progress.examples
            bar = tqdm(desc="Training", total=total, initial=done, unit=" texts", disable=None)
            self._bar = self.enter_context(bar)
            if done:
                bar.write(f"Going on from a checkpoint at {done / self._examples:.2f} epochs.")
        self.enter_context(handling(self._defer))
        return progress

    @property
    def save_is_due(self) -> bool:
        """Whether `optim.save_minutes` have passed since the last checkpoint."""
        return self._writes and time.monotonic() - self._saved_at >= 60 * self._optim.save_minutes

    def advance(self, examples: int) -> None:
        """Moves the progress bar."""
        if self._writes:
            self._bar.update(examples)

    def log(self, epoch: int, scores: dict[str, float]) -> None:
        """Prints an epoch's scores, and writes them for TensorBoard."""
        if self._writes:
            line = ", ".join(f"{k.replace('_', ' ', 1)} {v:.3f}" for k, v in scores.items())
            self._bar.write(f"Epoch {epoch}/{self._optim.epochs}: {line}")
            for name, value in scores.items():
                self._board.add_scalar(name.replace("_", "/", 1), value, epoch)

    def save(self, progress: Progress) -> None:
        """Writes a checkpoint."""
        if self._writes:
            notes = {name: getattr(progress, name) for name in _NOTED}
            self._checkpoints.save(notes, (progress.state, progress.kept))
            self._saved_at = time.monotonic()

    def stop_if_asked(self) -> None:
        """Raises `Stopped` on every process if any had a signal. Call it right after a save."""
        if number := max(self._hosts.gather(self.signal)):
            raise Stopped(number)

    def _defer(self, number: int, _: object) -> None:
        if self.signal and number == signal.SIGINT:
            raise Stopped(number)  # A second Ctrl-C does not wait for the save.
        self.signal = number
