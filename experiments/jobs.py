"""Timed commands, each in its own process."""

import contextlib
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

from das_jax.cli.process import CACHE
from das_jax.support import parallel

PRODUCT = (sys.executable, "-m", "das_jax.main")
PEER = (sys.executable, "-m", "experiments.peers")


def timed(
    command: Sequence[object], folder: Path | None = None, /, **environment: object
) -> dict[str, Any]:
    """Wall time, peak memory, the last line printed, and each validation score with its time."""
    inherited = {name: x for name, x in os.environ.items() if name != CACHE}  # It sets its own.
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        cwd=folder,
        env=inherited | {name: str(value) for name, value in environment.items()},
    ) as process:
        peak = parallel.in_background(lambda: _peak_with_workers(process.pid))
        lines = [(time.perf_counter() - start, line) for line in process.stdout or ()]
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise RuntimeError(f"{command} failed:\n" + "".join(line for _, line in lines))
    scores = ((at, re.search(r"valid macro_f1 ([\d.]+)", line)) for at, line in lines)
    # A child's own count starts at its parent's peak, so below that only the samples tell.
    counted = usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "seconds": seconds,
        "megabytes": max(counted * usage.ru_maxrss / 1024, peak.result() / 2**20),
        "curve": [(at, float(found[1])) for at, found in scores if found],
        "unconverged": any(line.strip() == "unconverged" for _, line in lines),
        "last_line": lines[-1][1] if lines else "",
    }


def _peak_with_workers(pid: int) -> int:
    """The most bytes that a process and its children were seen to hold together, until it ends."""
    peak = 0
    while psutil.pid_exists(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
            peak = max(peak, sum(process.memory_info().rss for process in family))
        time.sleep(0.25)
    return peak


@contextlib.contextmanager
def serving(model: str | Path, peer: str = "") -> Iterator[tuple[str, int]]:
    """The address and the process of `das-jax serve`, or a peer's like, on a free loopback port."""
    command = [*PRODUCT, "serve", f"--model={model}", "--port=0"]
    if peer:
        command = [*PEER, peer, "serve", str(model)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            ready = next(line for line in server.stdout or () if line.startswith("Ready"))
            yield ready.split("/")[2], server.pid
        finally:
            server.terminate()


def predict_command(method: str, model: Path, source: Path, out: Path) -> list[object]:
    if method.startswith("das_jax"):
        return [*PRODUCT, "predict", f"--model={model}", f"--data={source}", f"--out={out}"]
    return [*PEER, method, "predict", model, source, out]
