"""Seeded splits by label that keep equal texts together."""

import collections
from collections.abc import Mapping

import numpy as np

from das_jax.data.examples import Examples, sorted_labels


def copies(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Groups rows by key: group `i`, by first use, is `rows[bounds[i]:bounds[i + 1]]`."""
    _, first, text, sizes = np.unique(keys, True, True, True)
    return np.argsort(first[text], kind="stable"), np.append(0, np.cumsum(sizes[first.argsort()]))


def split(examples: Examples, shares: Mapping[str, float], seed: int) -> dict[str, Examples]:
    """Gives each named split its share of every label; the rest is `train`.

    Every label keeps an example in `train`. What rounding withholds from one label is carried to
    the next, so that rare labels are held out in proportion too.
    """
    (rows, bounds), codes = copies(examples.keys), examples.codes
    owners, sizes = codes[rows[bounds[:-1]]], np.diff(bounds)
    rng, names = np.random.default_rng(seed), ["train", *shares]
    home, in_train = np.zeros(len(examples), np.int8), np.bincount(codes).tolist()
    owed = dict.fromkeys(shares, 0.0)
    for label in sorted_labels(examples.names[code] for code in np.unique(owners)):
        texts = np.flatnonzero(owners == examples.names.index(label))
        for name, share in shares.items():
            owed[name] = min(owed[name], 1.0) + share * int(sizes[texts].sum())
        for text in texts[rng.permutation(len(texts))]:
            name = max(owed, key=owed.__getitem__)
            if owed[name] < 1 / 2:
                break
            group = rows[bounds[text] : bounds[text + 1]]
            taken = collections.Counter(codes[group].tolist())
            if owed[name] >= len(group) / 2 and all(in_train[x] > n for x, n in taken.items()):
                owed[name] -= len(group)
                home[group] = names.index(name)
                for code, count in taken.items():
                    in_train[code] -= count
    return {name: examples[home == number] for number, name in enumerate(names)}
