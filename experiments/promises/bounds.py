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
    """Chinese characters at random. Nearly each is a token, the most that a text can have."""
    return "".join(map(chr, 0x4E00 + rng.integers(_WORDS, size=characters)))


def crowded(model: Path, path: str, texts: list[str], seconds: float) -> list[float]:
    """Sends small requests for `seconds`, while the most and largest others are in flight.

    Gives the server's peak memory in MB, and the median and the slowest small request in seconds.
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

        server, end, peak = psutil.Process(pid), time.monotonic() + seconds, 0
        waits: list[float] = []
        sent = [pool.submit(large, number) for number in range(limits.LARGE_REQUESTS)]
        while not waits or (time.monotonic() < end and not all(x.done() for x in sent)):
            reply = client.post("/predict", json={"texts": [texts[0][:30]]}).raise_for_status()
            waits.append(reply.elapsed.total_seconds())
            peak = max(peak, server.memory_info().rss)
            time.sleep(0.1)
        for request in filter(concurrent.futures.Future.done, sent):
            request.result()
        server.kill()
        return [round(peak / 2**20), round(float(np.median(waits)), 2), round(max(waits), 2)]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/bounds"))
    parser.add_argument("--labels", type=int, default=limits.LABELS)
    parser.add_argument("--characters", type=int, default=limits.TEXT_CHARACTERS)
    parser.add_argument("--paths", nargs="*", default=["/predict", "/explain"])
    parser.add_argument("--seconds", type=float, default=60, help="Of small requests to a path.")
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
    found = [["`explain`, one text", round(alone["megabytes"]), None, None]]
    found += [[f"`POST {path}`", *crowded(run, path, texts, flags.seconds)] for path in flags.paths]
    header = ["Work", "Peak memory, MB", "Small request, median s", "Slowest, s"]
    Table("At the limits (generated texts)", header, found).write(flags.out / "bounds")


if __name__ == "__main__":
    with reported():
        main()
