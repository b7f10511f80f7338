"""The peers. Each module has `SETTINGS` to tune over, `train` and `load`.

`python -m experiments.peers` runs one, importing no more than its own users would.
"""

import json
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

Predict = Callable[[list[str]], list[str]]

_HAN = re.compile("[\u4e00-\u9fff]")
_WORD = re.compile(r"\w+|[^\w\s]")


class Rows(NamedTuple):
    texts: list[str]
    labels: list[str]

    @classmethod
    def read(cls, path: Path) -> "Rows":
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
        return cls([row["text"] for row in rows], [row["label"] for row in rows])

    @property
    def chinese(self) -> bool:
        return sum(bool(_HAN.search(text)) for text in self.texts) > len(self.texts) / 2


def words(text: str) -> list[str]:
    """The same quick segmenter as the product's, so that no peer is slowed by its tokeniser."""
    if not _HAN.search(text):
        return _WORD.findall(text.lower())
    import rjieba

    return [word for word in rjieba.cut(text.lower()) if not word.isspace()]


class Job:
    """What a peer trains on, and the referee of its validation scores and its budget."""

    def __init__(self, data: Path, folder: Path, seed: int, budget: float) -> None:
        self.train, self.valid = Rows.read(data / "train.jsonl"), Rows.read(data / "valid.jsonl")
        self.folder, self.seed = folder, seed
        self.deadline = time.monotonic() + budget
        self.scores: list[float] = []

    def improved(self, predicted: Sequence[Any]) -> bool:
        """Prints the validation score as the product does, and says if it is the best so far."""
        from das_jax.classifier.metrics import classification_scores

        score = classification_scores(self.valid.labels, predicted, {})["macro_f1"]
        print(f"valid macro_f1 {score:.4f}", flush=True)
        self.scores.append(score)
        return score > max(self.scores[:-1], default=-1)

    def out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def should_stop(self, patience: int) -> bool:
        if len(self.scores) - 1 - self.scores.index(max(self.scores)) >= patience:
            return True
        if late := self.out_of_time():
            print("unconverged", flush=True)
        return late
