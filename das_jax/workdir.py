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

from das_jax import __version__, files
from das_jax import config as configs
from das_jax.errors import UserError, listing

FORMAT_VERSION = 2
PRIVATE = 0o600
RECORD, METRICS = "run.json", "metrics.json"  # Written first, and last.

_FOLDERS = ("checkpoints", "tensorboard")
_OUTPUTS = (*_FOLDERS, "model", "config.json", "data.json", "history.json", "report.html", METRICS)
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "scikit-learn")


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
    path = path.resolve()
    return path.name in (*_OUTPUTS, RECORD) and bool(_record(path.parent))


def first_free(name: str, config: ConfigDict, fingerprint: str) -> Path:
    """runs/NAME, or runs/NAME-2 and so on: the first that is new, or is this run unfinished."""
    for number in itertools.count(1):
        path = Path("runs", name if number == 1 else f"{name}-{number}")
        with contextlib.suppress(UserError):
            check_free(path)
            _check_resumable(path, config, fingerprint)
            break
    return path


@contextlib.contextmanager
def claim(path: Path, config: ConfigDict, fingerprint: str, devices: int) -> Iterator[None]:
    """Holds the folder for one run, new or resumed, and records what that run is."""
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
        check_free(path)
        _check_resumable(path, config, fingerprint)
        versions = {
            name: importlib.metadata.version(name) for name in (*_LIBRARIES, "gensim", "rjieba")
        }
        versions |= {"das_jax": __version__, "python": platform.python_version()}
        record = {"format_version": FORMAT_VERSION, "inputs": fingerprint, "versions": versions}
        record["devices"] = devices
        files.write_json(path / RECORD, record, PRIVATE)
        files.write_json(path / "config.json", config.to_dict(), PRIVATE)
        shutil.rmtree(path / "model", ignore_errors=True)  # Of this same run, stopped at its end.
        for name in _FOLDERS:
            (path / name).mkdir(mode=0o700, exist_ok=True)
        yield


def finish(path: Path, history: Any, report: str, scores: Any) -> None:
    files.write_json(path / "history.json", history, PRIVATE)
    files.write_text(path / "report.html", report, PRIVATE)
    files.write_json(path / METRICS, scores, PRIVATE)


def _record(path: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError):
        record = json.loads((path / RECORD).read_bytes())
        if isinstance(record, dict) and {"format_version", "inputs"} <= record.keys():
            return record
    return {}


def _has_checkpoint(path: Path) -> bool:
    return any(step.name.isdigit() for step in (path / "checkpoints").glob("*"))


def _check_resumable(path: Path, config: ConfigDict, fingerprint: str) -> None:
    if not _has_checkpoint(path):
        return  # No work was saved, so there is none to lose.
    before = configs.flatten(json.loads((path / "config.json").read_bytes()))
    now = configs.flatten(json.loads(config.to_json()))
    changed = [name for name in before if name != "data.path" and before[name] != now.get(name)]
    if changed or _record(path).get("inputs") != fingerprint:
        raise UserError(
            f"{path} holds an unfinished run with other {listing(changed) or 'data'}. Repeat its "
            "command to finish it, or choose another --workdir."
        )
