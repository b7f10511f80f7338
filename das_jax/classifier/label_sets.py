"""Each text's set of labels, held as a sorted tuple of label numbers in an array of objects.

Such an array takes one pointer a text, and `==` compares whole sets. -1 is a label that the model
never saw.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import scipy.sparse


def of(sets: Iterable[Iterable[int]]) -> np.ndarray:
    """Makes the array [texts] of these sets."""
    return np.fromiter((tuple(sorted(numbers)) for numbers in sets), object)


def marked_in(marks: np.ndarray) -> np.ndarray:
    """Makes the array [texts] of the sets that truth values [texts, labels] mark."""
    numbers = iter(marks.nonzero()[1].tolist())
    return of(itertools.islice(numbers, size) for size in marks.sum(axis=1).tolist())


def indicator(gold: np.ndarray, labels: int) -> scipy.sparse.csr_array:
    """Marks each text's known labels [texts, labels]. `gold` holds sets, or a number a text."""
    if gold.dtype == object:
        rows = np.repeat(np.arange(len(gold)), np.fromiter(map(len, gold), int))
        numbers = np.fromiter(itertools.chain.from_iterable(gold), int)
    else:
        rows, numbers = np.arange(len(gold)), gold
    places = rows[numbers >= 0], numbers[numbers >= 0]
    return scipy.sparse.csr_array((np.ones(len(places[0]), bool), places), (len(gold), labels))


def padded(sets: Sequence[Sequence[int]]) -> np.ndarray:
    """Gives the sets as rows [sets, the largest size], filled up with -1."""
    sizes = np.fromiter(map(len, sets), int)
    rows = np.full((len(sets), sizes.max(initial=1)), -1, np.int32)
    rows[np.arange(rows.shape[1]) < sizes[:, None]] = list(itertools.chain.from_iterable(sets))
    return rows
