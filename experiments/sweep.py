"""The runner of every experiment: a list of jobs, each run once and then reused."""

import argparse
import ast
import functools
import hashlib
import json
import multiprocessing.connection
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from das_jax.cli import process
from das_jax.support import files
from das_jax.support.errors import UserError

RESULT = "result.json"
_ROOT = Path(__file__).parent.parent
# The code that can change a result. Pages, tables, plots and the command line cannot.
_DECIDING = (
    *(f"das_jax/{part}/**/*.py" for part in ("config", "data", "text", "keywords", "models")),
    *(f"das_jax/{part}/**/*.py" for part in ("pretrained", "training", "classifier", "seq2seq")),
    *("das_jax/review/*.py", "experiments/loop/*.py"),
    *(f"experiments/{name}.py" for name in ("cells", "baselines", "splits", "probes", "peers/*")),
    *("das_jax/support/store.py", "experiments/deception/runs.py"),
    *("experiments/runs.py", "experiments/stacked.py", "experiments/forms.py"),
)


class Job(NamedTuple):
    name: str
    key: Any  # As JSON, all that decides the result besides the code: config, data, seed.
    work: Callable[[Path], Any]  # Gives JSON. Its folder may hold its own earlier, stopped try.


class Done(NamedTuple):
    folder: Path
    result: Any


@functools.cache
def code_version() -> str:
    """A digest that comments and layout do not change."""
    return _version_of(_DECIDING)


@functools.cache
def audit_version() -> str:
    """Apart from `code_version`, as a change to the audit leaves every trained model as it is."""
    return _version_of(("das_jax/audit/*.py", "experiments/audit/*.py"))


def _version_of(patterns: Sequence[str]) -> str:
    paths = sorted(path for pattern in patterns for path in _ROOT.glob(pattern))
    return _digest([ast.unparse(ast.parse(path.read_bytes())) for path in paths])


def parser(description: str | None, sets: Sequence[str]) -> argparse.ArgumentParser:
    """The flags that every experiment has."""
    flags = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    flags.add_argument("--data", type=Path, default=Path(), help="Holds a folder for each set.")
    flags.add_argument("--sets", nargs="+", default=list(sets), help="Or cail2018, and so on.")
    flags.add_argument("--out", type=Path, default=Path("runs/experiments"))
    flags.add_argument("--dry_run", action="store_true", help="List the runs, and stop.")
    flags.add_argument("--index", type=int, help="Run only this one of the list, and stop.")
    flags.add_argument("--workers", type=int, default=1, help="Jobs at once, a process each.")
    flags.add_argument("--code_version", help="Also reuse the runs of this version of the code.")
    return flags


def add_overrides(flags: argparse.ArgumentParser) -> None:
    """--set, which gives `overrides` as a list of (field, value)."""
    pairs: dict[str, Any] = {"type": lambda given: given.partition("=")[::2], "default": []}
    flags.add_argument("--set", nargs="+", metavar="FIELD=VALUE", dest="overrides", **pairs)


def run(jobs: Sequence[Job], flags: argparse.Namespace) -> list[Done]:
    """Each job's result. With --dry_run or --index, the program ends here."""
    folders = [folder_of(job, flags) for job in jobs]
    distinct = list(dict(zip(folders, jobs, strict=True)).items())
    if flags.dry_run:
        for index, (folder, job) in enumerate(distinct):
            print(f"{index}\t{'done' if is_done(folder) else 'to run'}\t{job.name}\t{folder}")
        raise SystemExit(0)
    if flags.index is not None:
        if not 0 <= flags.index < len(distinct):
            raise UserError(f"--index must be from 0 to {len(distinct) - 1}. See --dry_run.")
        distinct = [distinct[flags.index]]
    if flags.workers > 1:
        _side_by_side([x for x in distinct if not is_done(x[0])], flags.workers)
    results = {folder: remembered(folder, job.work, job.name) for folder, job in distinct}
    if flags.index is not None:
        raise SystemExit(0)
    return [Done(folder, results[folder]) for folder in folders]


def _side_by_side(jobs: Sequence[tuple[Path, Job]], workers: int) -> None:
    """Forks, so this process must not have used JAX. A job that fails is left to be tried again."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # They share a GPU's memory.
    running: dict[Any, tuple[Any, int]] = {}
    for folder, job in jobs:
        place = len(running)
        if place == workers:
            ended, place = running.pop(multiprocessing.connection.wait(running)[0])
            ended.join()
        given = place, workers, folder, job
        child = multiprocessing.get_context("fork").Process(target=_on_own_cores, args=given)
        child.start()
        running[child.sentinel] = child, place
    for child, _ in running.values():
        child.join()


def _on_own_cores(place: int, workers: int, folder: Path, job: Job) -> None:
    """XLA starts a thread for each core that it may use, and workers would wait on each other's."""
    if sys.platform == "linux":
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[place % len(cores) :: workers])
    remembered(folder, job.work, job.name)


def finished(job: Job, flags: argparse.Namespace) -> Done:
    """For a job that needs another's result: runs that one first, if need be."""
    folder = folder_of(job, flags)
    return Done(folder, remembered(folder, job.work, job.name))


def folder_of(job: Job, flags: argparse.Namespace) -> Path:
    name = re.split(r"\W", job.name)[0] + "-" + _digest(job.key)
    earlier, current = (
        flags.out / "runs" / version / name
        for version in (flags.code_version or code_version(), code_version())
    )
    return earlier if is_done(earlier) else current


def remembered(folder: Path, work: Callable[[Path], Any], name: str = "") -> Any:
    """The result of `work`, from an earlier call if there was one."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # Runs quote the data.
    with filelock.FileLock(folder / ".lock"):  # Another process may be at the same job.
        if not is_done(folder):
            process.tune()
            print(f"Running {name or folder}", flush=True)
            files.write_json(folder / RESULT, work(folder))
    return result_in(folder)


def result_in(folder: Path) -> Any:
    return json.loads((folder / RESULT).read_bytes())


def is_done(folder: Path) -> bool:
    return (folder / RESULT).exists()


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
