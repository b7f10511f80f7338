"""One run, killed again and again at random moments, against the same run left alone."""

import collections
import random
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from experiments import jobs

_MOMENTS = ("training", "saving", "starting")


def last_checkpoint(run: Path) -> int:
    return max((int(p.name) for p in run.glob("checkpoints/*") if p.name.isdigit()), default=0)


def is_saving(run: Path) -> bool:
    return any(run.glob("checkpoints/*tmp*"))


def wait_until(condition: Callable[[], object], process: subprocess.Popen[Any]) -> None:
    while not condition():
        if process.poll() is not None:
            raise RuntimeError(f"The run ended early, with status {process.returncode}")
        time.sleep(0.002)


def results_of(run: Path) -> dict[str, bytes]:
    kept = [*(run / "model").iterdir(), run / "history.json", run / "metrics.json"]
    return {path.name: path.read_bytes() for path in kept}


def run(flags: Sequence[str], kills: int, folder: Path, seed: int = 0) -> dict[str, Any]:
    """The flags must have it save often, as each start is let run for a few checkpoints."""
    whole, killed, rng = folder / "whole", folder / "killed", random.Random(seed)
    for path in whole, killed:
        shutil.rmtree(path, ignore_errors=True)
    jobs.timed([*jobs.PRODUCT, *flags, f"--workdir={whole}"])
    command, stride = (
        [*jobs.PRODUCT, *flags, f"--workdir={killed}"],
        last_checkpoint(whole) // kills,
    )
    moments: collections.Counter[str] = collections.Counter()
    start_up = 1.0
    for number in range(kills):
        moment, began = _MOMENTS[number % len(_MOMENTS)], time.perf_counter()
        goal = last_checkpoint(killed) + rng.randint(1, max(stride // 2, 1))
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                if moment == "starting":  # Reading, preparing, restoring or compiling.
                    time.sleep(rng.uniform(0, 0.8 * start_up))
                else:
                    wait_until(lambda: last_checkpoint(killed) >= goal, process)  # noqa: B023
                    start_up = time.perf_counter() - began
                    if moment == "saving":
                        wait_until(lambda: is_saving(killed), process)
                    time.sleep(rng.uniform(0, 0.02 if moment == "saving" else 0.2))
            finally:
                process.kill()
        if moment != "starting":
            moment = "saving" if is_saving(killed) else "training"
        moments[moment] += 1
    jobs.timed(command)
    return {
        **dict.fromkeys(_MOMENTS, 0),
        **moments,
        "same": results_of(killed) == results_of(whole),
    }
