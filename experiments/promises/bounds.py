"""Peak memory and waiting time at the stated limits, with a generated model of the most labels.

python -m experiments.promises.bounds
"""

import argparse
import concurrent.futures
import json
import time
from collections.abc import Sequence
from pathlib import Path

import httpx
import numpy as np
import psutil

from das_jax.data.examples import Example
from das_jax.support import limits
from das_jax.support.errors import reported
from experiments import jobs, splits
from experiments.tables import Table

_WORDS = 6000


def generated(characters: int, rng: np.random.Generator) -> str:
    """Chinese characters at random. Each is a token, which is the most that a text can have."""
    return "".join(map(chr, 0x4E00 + rng.integers(_WORDS, size=characters)))


def crowded(model: Path, path: str, texts: list[str]) -> list[float]:
    """Sends small requests while the most large ones are in flight.

    Gives the server's peak in MB, the slowest small request and all large ones, in seconds.
    """
    body, kind = json.dumps({"texts": texts}, ensure_ascii=False), "application/json"
    with (
        jobs.serving(model) as (address, pid),
        httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=None) as client,
        concurrent.futures.ThreadPoolExecutor(limits.LARGE_REQUESTS) as pool,
    ):

        def large(_: int) -> None:
            with client.stream("POST", path, content=body, headers={"Content-Type": kind}) as reply:
                assert sum(map(len, reply.raise_for_status().iter_bytes()))

        start, peak, slowest = time.perf_counter(), 0, 0.0
        sent = [pool.submit(large, number) for number in range(limits.LARGE_REQUESTS)]
        while concurrent.futures.wait(sent, timeout=0.2).not_done:
            reply = client.post("/predict", json={"texts": [texts[0][:30]]}).raise_for_status()
            slowest = max(slowest, reply.elapsed.total_seconds())
            peak = max(peak, psutil.Process(pid).memory_info().rss)
        for request in sent:
            request.result()
        return [round(peak / 2**20), round(slowest, 2), round(time.perf_counter() - start)]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/bounds"))
    parser.add_argument("--labels", type=int, default=limits.LABELS)
    parser.add_argument("--characters", type=int, default=limits.TEXT_CHARACTERS)
    parser.add_argument("--paths", nargs="*", default=["/predict", "/explain"])
    flags = parser.parse_args(arguments)
    rng, run = np.random.default_rng(0), flags.out / f"run-{flags.labels}"
    rows = [Example(generated(12, rng), n % flags.labels) for n in range(3 * flags.labels)]
    if not (run / "metrics.json").exists():
        data = splits.write(flags.out / "train.jsonl", rows)
        quick = "--config.optim.epochs=1", "--config.data.folds=0"
        jobs.timed([*jobs.PRODUCT, f"--data={data}", f"--workdir={run}", *quick])

    count = min((limits.REQUEST_BYTES - 1000) // (3 * flags.characters + 4), 11)
    texts = [generated(flags.characters, rng) for _ in range(count)]
    longest = splits.write(flags.out / "longest.jsonl", [Example(texts[0], 0)])
    given = f"--model={run}", f"--data={longest}", f"--out={flags.out / 'why.jsonl'}"
    alone = jobs.timed([*jobs.PRODUCT, "explain", *given])
    found = [["`explain`, one text", round(alone["megabytes"]), None, round(alone["seconds"])]]
    found += [[f"`POST {path}`", *crowded(run, path, texts)] for path in flags.paths]
    header = ["Work", "Peak memory, MB", "Slowest small request, s", "Time, s"]
    Table("At the limits (generated texts)", header, found).write(flags.out / "bounds")


if __name__ == "__main__":
    with reported():
        main()
