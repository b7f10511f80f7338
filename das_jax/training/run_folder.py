"""The run folder: which one a run may use, and who may read it."""

import contextlib
import importlib.metadata
import itertools
import json
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from ml_collections import ConfigDict

from das_jax import __version__
from das_jax import config as configs
from das_jax.config.fields import FIELDS
from das_jax.support import files
from das_jax.support.errors import Stopped, UserError, listing
from das_jax.support.store import Store
from das_jax.training.hosts import Hosts

FORMAT_VERSION = 6
PRIVATE = 0o600
RECORD, METRICS = "run.json", "metrics.json"  # Written first, and last.

TRAINED_ROWS, SPLIT = "trained_rows.safetensors", "split.csv"

SCRATCH = ".scratch"  # What an unfinished run can work out again.
SECOND_TRAINING = f"{SCRATCH}/second"

_FREE_TO_CHANGE = ("data.path", "data.more_paths", "optim.micro_batches", "optim.save_minutes")
_BEFORE_THE_FIELD = {name: x.before for name, x in FIELDS.items() if x.before is not None}
FAST_BEFORE_FORMAT_5 = {"fast": False, "pretrained.enabled": False}  # It kept the network.
_DEFAULTS_BEFORE_FORMAT_6 = {"model.encoder": "conv", "model.pooling": "das"}
_FOLDERS = ("checkpoints", "tensorboard")
_FILES = ("config.json", "data.json", "history.json", "report.html", SPLIT, TRAINED_ROWS, METRICS)
_OUTPUTS = (*_FOLDERS, "model", *_FILES)
_JAX_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint")
_LIBRARIES = (*_JAX_LIBRARIES, "numpy", "scikit-learn", "gensim", "rjieba")


def check_free(path: Path) -> None:
    """Refuses a finished run, and a folder where the run would overwrite something else."""
    if (path / RECORD).exists() and (path / METRICS).exists():
        raise UserError(f"{path} holds a finished run. Choose another --workdir, or remove it.")
    taken = [name for name in (*_OUTPUTS, RECORD) if (path / name).exists()]
    # A model with no checkpoint beside it could not be made again by resuming.
    resumable = _record(path) and ("model" not in taken or _has_checkpoint(path))
    if path.is_file() or (taken and not resumable):
        what = "is a file" if path.is_file() else f"already holds {listing(taken)}"
        raise UserError(f"{path} {what}, which a run would overwrite. Choose another --workdir.")


def belongs_to_run(path: Path) -> bool:
    """Whether a path is one of a run's own files."""
    path = path.resolve()
    return path.name in (*_OUTPUTS, RECORD) and bool(_record(path.parent))


class RunFolder(contextlib.ExitStack):
    """Holds one run's folder, new or resumed. Of several hosts, only the leader touches it.

    With no `path`, `begin` finds one under runs/ that is called after `name`.
    """

    def __init__(self, path: Path | None, name: str, hosts: Hosts) -> None:
        super().__init__()
        if hosts.count > 1 and not path:
            raise UserError("Several processes need one --workdir, best on a disk that all share.")
        self._path, self._name, self._hosts = path, name, hosts
        if path and hosts.leads:
            self.enter_context(_held(path))

    def migrated(self, config: ConfigDict) -> ConfigDict:
        """Gives the config that finishes this run as it began, if an earlier release began it."""
        now = _comparable(json.loads(config.to_json()))
        paths = [self._path] if self._path else itertools.takewhile(Path.exists, _paths(self._name))
        lacked: dict[str, Any] = {}
        for path in paths if self._hosts.leads else ():
            if _record(path) and _has_checkpoint(path) and not (path / METRICS).exists():
                before, own = _recorded_fields(path), _earlier_fields(path)
                compared = before.keys() - (own.keys() - _DEFAULTS_BEFORE_FORMAT_6.keys())
                if own and all(now.get(x) in (None, before[x]) for x in compared):
                    lacked, self._path = own, self._path or self.enter_context(_held(path))
                    break
        return configs.load(config, self._hosts.gather(lacked)[0])

    def store(self, given: Path | None) -> Store:
        """Gives the store in the user's folder, or else one inside the run folder."""
        own = self._path and self._path / SCRATCH / "store"
        return Store(given or own, writes=self._hosts.leads)

    def begin(self, config: ConfigDict, fingerprint: str) -> Path:
        """Records what the run is, or refuses if it is not the one that the folder holds."""
        from das_jax.training import devices

        fields = {**_comparable(json.loads(config.to_json())), "data": fingerprint}
        for host, theirs in enumerate(self._hosts.gather(fields)):
            if differing := [name for name in fields if fields[name] != theirs.get(name)]:
                raise UserError(
                    f"Processes {self._hosts.index} and {host} have other {listing(differing)}. "
                    "Give them all the same command and the same files."
                )
        path = self._path or self.enter_context(_first_free(self._name, config, fingerprint))
        if self._hosts.leads:
            _check_resumable(path, config, fingerprint)
            record = {"format_version": FORMAT_VERSION, "inputs": fingerprint}
            record |= {"versions": _versions(), "devices": devices.count()}
            record["earlier_fields"] = _earlier_fields(path) if _has_checkpoint(path) else {}
            files.write_json(path / RECORD, record, PRIVATE)
            files.write_json(path / "config.json", config.to_dict(), PRIVATE)
            shutil.rmtree(path / "model", ignore_errors=True)  # Of this run, stopped at its end.
            if not _has_checkpoint(path):  # Then it may be another run's.
                shutil.rmtree(path / SECOND_TRAINING, ignore_errors=True)
            for name in (*_FOLDERS, SCRATCH):
                (path / name).mkdir(mode=0o700, exist_ok=True)
        return path


def finish(path: Path, history: Any, report: str, scores: Any) -> None:
    """Writes a run's last files. `metrics.json` comes last, and marks it as finished."""
    files.write_json(path / "history.json", history, PRIVATE)
    files.write_text(path / "report.html", report, PRIVATE)
    shutil.rmtree(path / SCRATCH, ignore_errors=True)
    files.write_json(path / METRICS, scores, PRIVATE)


@contextlib.contextmanager
def _held(path: Path) -> Iterator[Path]:
    check_free(path)
    new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    if not any(path.iterdir()):
        path.chmod(0o700)
    try:
        lock = filelock.FileLock(path / ".lock", mode=PRIVATE).acquire(blocking=False)
    except filelock.Timeout as error:
        raise UserError(
            f"Another run is using {path}. Wait, or choose another --workdir."
        ) from error
    with lock:
        check_free(path)  # Another run may have finished in the meantime.
        files.remove_drafts(path, (*_OUTPUTS, RECORD))
        try:
            yield path
        except Stopped as error:
            error.add_note("Training goes on when its command is repeated.")
            raise
        except UserError:
            if not _record(path):  # Bad input leaves nothing behind.
                shutil.rmtree(path / SCRATCH, ignore_errors=True)
                if new and {child.name for child in path.iterdir()} <= {".lock"}:
                    shutil.rmtree(path, ignore_errors=True)
            raise


def _paths(name: str) -> Iterator[Path]:
    return (Path("runs", name if n == 1 else f"{name}-{n}") for n in itertools.count(1))


def _first_free(
    name: str, config: ConfigDict, fingerprint: str
) -> contextlib.AbstractContextManager[Path]:
    """runs/NAME, or runs/NAME-2 and so on: the first that is new, or is this run unfinished."""
    for path in _paths(name):
        with contextlib.suppress(UserError):
            check_free(path)
            _check_resumable(path, config, fingerprint)
            break
    return _held(path)


def _versions() -> dict[str, str]:
    versions = {"das_jax": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


def _record(path: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError):
        record = json.loads((path / RECORD).read_bytes())
        if isinstance(record, dict) and {"format_version", "inputs"} <= record.keys():
            return record
    return {}


def _has_checkpoint(path: Path) -> bool:
    return any(step.name.isdigit() for step in (path / "checkpoints").glob("*"))


def _comparable(config: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in configs.flatten(config).items() if k not in _FREE_TO_CHANGE}


def _recorded_fields(path: Path) -> dict[str, Any]:
    return _comparable(json.loads((path / "config.json").read_bytes()))


def _earlier_fields(path: Path) -> dict[str, Any]:
    """The values that make today's fields mean what they did in the release that began a run."""
    record, before = _record(path), _recorded_fields(path)
    own = {name: x for name, x in _BEFORE_THE_FIELD.items() if name not in before}
    if record["format_version"] < 5 and before.get("fast"):
        own |= FAST_BEFORE_FORMAT_5
    if record["format_version"] < 6:
        own |= _DEFAULTS_BEFORE_FORMAT_6.items() & before.items()
    return record.get("earlier_fields", {}) | own


def _check_resumable(path: Path, config: ConfigDict, fingerprint: str) -> None:
    if not _has_checkpoint(path):
        return  # No work was saved, so there is none to lose.
    if _record(path)["format_version"] > FORMAT_VERSION:
        raise UserError(f"{path} was begun by a later release. Upgrade das_jax to finish it.")
    now = _comparable(json.loads(config.to_json()))
    before = _recorded_fields(path) | _earlier_fields(path)
    changed = [name for name in before if before[name] != now.get(name)]
    if changed or _record(path).get("inputs") != fingerprint:
        raise UserError(
            f"{path} holds an unfinished run with other {listing(changed) or 'data'}. Repeat its "
            "command to finish it, or choose another --workdir."
        )
