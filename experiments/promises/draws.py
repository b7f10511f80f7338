"""Training files drawn from real data, with the faults that users' files have."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from das_jax.data.examples import Example, Examples
from das_jax.text.tokens import has_han

_COPIES, _PASSAGES = 3, 4
_GREETINGS = {
    False: ("Hi,", "Hello team,", "Good morning.", "Dear support,", "Hey there!", "Hello again."),
    True: ("您好，", "医生你好！", "请问，", "早上好。", "打扰一下，", "各位老师好，"),
}

Variants = Callable[[str, np.random.Generator], list[str]]


class Draw(NamedTuple):
    rows: list[dict[str, Any]]  # As a user's file has them.
    fresh: list[Example]  # Made in the same way from other texts, with one row a text.


def _greeted(text: str, rng: np.random.Generator) -> list[str]:
    greetings = rng.choice(_GREETINGS[has_han(text)], _COPIES, replace=False)
    return [f"{greeting} {text} #{rng.integers(1000, 1_000_000)}" for greeting in greetings]


def _passages(text: str, _: np.random.Generator) -> list[str]:
    size = -(-len(text) // _PASSAGES)
    return [text[start : start + size] for start in range(0, len(text), size)]


KINDS: dict[str, Variants] = {
    "clean": lambda text, _: [text],
    "exact copies": lambda text, _: [text] * _COPIES,
    "near copies": _greeted,
    "grouped": _passages,
}


def draw(pool: Examples, kind: str, rows: int, fresh: int, seed: int) -> Draw:
    """Draws `rows` to train on and up to `fresh` others, from a pool of distinct texts."""
    rng = np.random.default_rng(seed)

    def made() -> Iterator[tuple[int, Any, list[str]]]:
        for number in rng.permutation(len(pool)).tolist():
            yield number, pool[number].label, KINDS[kind](pool[number].text, rng)

    found, sources = Draw([], []), made()
    for number, label, texts in sources:
        group = {"case_id": number} if kind == "grouped" else {}
        found.rows.extend({"text": text, "label": label, **group} for text in texts)
        if len(found.rows) >= rows:
            break
    for _, (_, label, texts) in zip(range(fresh), sources, strict=False):
        found.fresh.append(Example(texts[rng.integers(len(texts))], label))
    return Draw([found.rows[at] for at in rng.permutation(len(found.rows))], found.fresh)
