"""Texts with listed words deleted, swapped or planted. Each text's mask moves with its words."""

import collections
from collections.abc import Sequence

import numpy as np

from das_jax.data.examples import Example
from das_jax.text import listed
from das_jax.text.listed import Matches
from das_jax.text.phrases import Passages


def replaced(
    texts: Sequence[Example], passages: Passages, new: Sequence[str | None]
) -> list[Example]:
    """Replaces each passage whose `new` is not None. Of two that overlap, the first wins."""
    edits = collections.defaultdict(list)
    for text, start, end, word in zip(*(x.tolist() for x in passages), new, strict=True):
        if word is not None:
            edits[text].append((start, end, word))
    changed = []
    for row, example in enumerate(texts):
        parts, done = list[str](), 0
        edges = moved = np.array(example.mask or (), int).reshape(-1, 2)
        for start, end, word in sorted(edits[row], key=lambda edit: (edit[0], -edit[1])):
            if start >= done:
                parts += example.text[done:start], word
                done = end
                # An edge of the mask inside the passage widens to hold it all.
                inside = start + np.array([0, len(word)]) - edges
                moved = moved + np.where(
                    edges >= end, start + len(word) - end, inside * (edges > start)
                )
        mask = example.mask and tuple(map(tuple, moved.tolist()))
        changed.append(Example("".join(parts) + example.text[done:], mask=mask))
    return changed


def partner_forms(found: Matches, partners: Sequence[str | None]) -> list[str | None]:
    """Gives each match's partner in the same form, so that "women's" becomes "men's"."""
    return [
        (partner := partners[entry]) and listed.inflected(partner, number) + tail
        for entry, number, tail in zip(found.entries, found.numbers, found.tails, strict=True)
    ]


def planted(example: Example, at: int, word: str, masked: bool = False) -> Example:
    """Inserts a word between spaces at the offset `at`, and into the mask if it is `masked`."""
    size, mask = len(word) + 2, example.mask
    if mask is not None:
        mask = tuple((a + size * (a >= at), b + size * (b > at)) for a, b in mask)
        mask += ((at + 1, at + size - 1),) * masked
    return example._replace(text=f"{example.text[:at]} {word} {example.text[at:]}", mask=mask)
