"""Many clients at once against `das-jax serve` on loopback, some of them sending nonsense."""

import collections
import http.client
import json
import random
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from das_jax import DASClassifier
from das_jax.support import limits
from experiments import jobs

_BAD_SHARE = 0.1
_TOLERANCE = 1e-4


class Request(NamedTuple):
    path: str
    body: bytes
    rows: list[int] | None = None  # The texts that it asks about; None if it must be refused.


def _body(texts: Any, **more: Any) -> bytes:
    return json.dumps({"texts": texts, **more}).encode()


def _bad_bodies() -> list[bytes]:
    return [
        *(b"", b"{", b"[]", b"\xff\xfe\x00", b"[" * 100_000, b'{"texts": ["a"], "top_k": NaN}'),
        *(_body("one"), _body([1]), _body([None]), _body(["\ud83d"]), _body(["a"], top_k=0)),
        _body(["a"], label="no such label"),
        _body(["x" * (limits.TEXT_CHARACTERS + 1)]),
        _body(["x"] * (limits.REQUEST_TEXTS + 1)),
        b" " * (limits.REQUEST_BYTES + 1),
    ]


def _requests(texts: Sequence[str], count: int) -> list[Request]:
    rng, bad, made = random.Random(0), _bad_bodies(), []
    for _ in range(count):
        path = rng.choice(("/predict", "/explain"))
        if rng.random() < _BAD_SHARE:
            made.append(Request(path, rng.choice(bad)))
        else:
            rows = rng.choices(range(len(texts)), k=rng.choice((1, 1, 1, 2, 8, 32)))
            made.append(Request(path, _body([texts[row] for row in rows]), rows))
    return made


def run(model: Path, texts: Sequence[str], count: int, clients: int) -> dict[str, Any]:
    """Every answer is held against the estimator's. Memory is read after each tenth."""
    estimator = DASClassifier.load(model)
    labels, probabilities = estimator.classes_.tolist(), estimator.predict_proba(texts)
    requests, megabytes = _requests(texts, count), []

    def is_right(record: dict[str, Any], row: int) -> bool:
        expected = probabilities[row]
        claimed = expected.max(), expected[labels.index(record["prediction"])]
        evidence = sum(token["evidence"] for token in record.get("tokens", ()))
        adds_up = abs(record.get("bias", 0) + evidence - record.get("score", 0)) < 10 * _TOLERANCE
        return adds_up and np.allclose(claimed, record["probability"], rtol=0, atol=_TOLERANCE)

    def client(share: Sequence[Request]) -> list[str]:
        connection, outcomes = http.client.HTTPConnection(address, timeout=300), []
        for path, body, rows in share:
            connection.request("POST", path, body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            content = reply.read()
            if reply.status >= 500:
                outcomes.append("5xx")
            elif rows is None:
                outcomes.append("refused" if reply.status >= 400 else "wrong")
            else:
                records = json.loads(content).get("results", [])
                right = len(records) == len(rows) and all(map(is_right, records, rows))
                outcomes.append("right" if right else "wrong")
        connection.close()
        return outcomes

    counts = collections.Counter(dict.fromkeys(("right", "refused", "wrong", "5xx"), 0))
    with jobs.serving(model) as (address, pid), ThreadPoolExecutor(clients) as pool:
        start = time.perf_counter()
        for tenth in (requests[first::10] for first in range(10)):
            for outcomes in pool.map(client, (tenth[first::clients] for first in range(clients))):
                counts.update(outcomes)
            megabytes.append(psutil.Process(pid).memory_info().rss / 2**20)
        return {**counts, "seconds": time.perf_counter() - start, "megabytes": megabytes}
