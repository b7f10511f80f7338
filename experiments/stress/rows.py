"""Training and prediction on millions of generated rows. Only their time and memory count."""

import collections
import itertools
import json
import random
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from das_jax.data.examples import Example
from experiments import jobs, splits

LABELS = 185  # As the DAS paper's medical set, whose Gini coefficient and length are also matched.
_STEEPNESS, _CHARACTERS, _OWN_SHARE = 1.2, 59, 0.4


def generated(real: Sequence[Example], rows: int) -> Iterator[Example]:
    """Random clauses of real texts. A label has its own texts, which give some of its clauses.

    Each row ends in a made-up code, so that the vocabulary keeps growing as a real one does.
    """
    rng, by_label = random.Random(0), collections.defaultdict[int, list[str]](list)
    for number, example in enumerate(sorted(real, key=lambda e: (str(e.label), e.text))):
        by_label[number * LABELS // len(real)] += re.findall(r"\w[^，。？！\n]{2,29}", example.text)
    every = list(itertools.chain.from_iterable(by_label.values()))
    labels = rng.sample(sorted(by_label), len(by_label))
    shares = list(itertools.accumulate((rank + 1) ** -_STEEPNESS for rank in range(len(labels))))
    for _ in range(rows):
        (label,), text = rng.choices(labels, cum_weights=shares), ""
        while len(text) < _CHARACTERS:
            own = not text or rng.random() < _OWN_SHARE
            text += rng.choice(by_label[label] if own else every) + "，"
        yield Example(f"{text}x{int(10 ** rng.uniform(0, 6)):x}", f"generated {label}")


def train(real: Sequence[Example], rows: int, folder: Path) -> dict[str, Any]:
    """One epoch of the default model, with nothing compiled beforehand. Leaves run/ there."""
    for name in "run", "cache":
        shutil.rmtree(folder / name, ignore_errors=True)
    data = splits.write(folder / "generated.jsonl", generated(real, rows))
    flags = f"--data={data}", f"--workdir={folder / 'run'}", "--config.optim.epochs=1"
    measured = jobs.timed([*jobs.PRODUCT, *flags], DAS_JAX_CACHE=folder / "cache")
    data.unlink()
    statistics = json.loads((folder / "run/data.json").read_bytes())
    return measured | {name: statistics[name] for name in ("labels", "gini", "mean_tokens")}


def predict(real: Sequence[Example], rows: int, model: Path, folder: Path) -> dict[str, Any]:
    data, out = (
        splits.write(folder / "generated.jsonl", generated(real, rows)),
        folder / "out.jsonl",
    )
    measured = jobs.timed(jobs.predict_command("das_jax", model, data, out))
    with out.open("rb") as lines:
        if sum(1 for _ in lines) != rows:
            raise RuntimeError(f"{out} does not have {rows} rows")
    data.unlink()
    out.unlink()
    return measured
