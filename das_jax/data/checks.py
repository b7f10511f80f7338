"""What a corpus looks like, and what in it deserves a look before training."""

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from das_jax.data.corpus import Corpus
from das_jax.data.examples import Label
from das_jax.data.label_cells import joined, members
from das_jax.data.splits import copies

RARE_BELOW = 10


class Finding(NamedTuple):
    """Something about the data that the user should look at."""

    kind: str
    count: int  # type: ignore[assignment]
    message: str
    details: list[str]  # The rows or labels concerned.


def gini(counts: Sequence[int]) -> float:
    """Computes the Gini coefficient of label counts: 0 when equal, near 1 when one has all."""
    ordered = np.sort(counts)
    ranks = 2 * np.arange(1, len(ordered) + 1) - len(ordered) - 1
    return float(ranks @ ordered / (len(ordered) * ordered.sum()))


def statistics(corpus: Corpus, token_count: int) -> dict[str, float]:
    """Computes the figures of the DAS paper's Table 2, and the size of each split."""
    counts = sum((split.counts() for split in corpus.splits.values()), collections.Counter[Label]())
    rows = sum(map(len, corpus.splits.values()))
    return {
        "samples": rows,
        "labels": len(counts),
        "gini": gini(list(counts.values())),
        "mean_tokens": token_count / rows,
        **{name: len(split) for name, split in corpus.splits.items()},
    }


def findings(corpus: Corpus) -> list[Finding]:
    """Finds dropped rows, duplicates, conflicts, overlap between splits, and rare labels."""
    everything = corpus.train + corpus.valid + corpus.test
    keys, homes = everything.keys, np.repeat(range(3), list(map(len, corpus.splits.values())))

    def differing(together: np.ndarray, values: np.ndarray) -> list[str]:
        """Lists the rows of each set that is `together` and has several `values`."""
        rows, bounds = copies(together)
        least, most = (x.reduceat(values[rows], bounds[:-1]) for x in (np.minimum, np.maximum))
        sets = (
            everything[rows[bounds[at] : bounds[at + 1]]] for at in np.flatnonzero(least < most)
        )
        return [
            " = ".join(f"{e.place} ({joined(members(e.label), '; ')})" for e in each)
            for each in sets
        ]

    counts = corpus.train.counts()
    rare = [f"{label} ({n})" for label, n in counts.most_common()[::-1] if n < RARE_BELOW]
    unseen = {str(label) for label in everything.counts() if label not in counts}
    found = [
        *(("dropped", f"rows dropped ({why})", rows) for why, rows in corpus.dropped.items()),
        ("duplicates", "texts that stand more than once", differing(keys, np.arange(len(keys)))),
        ("near_copies", "texts with near copies", differing(everything.copies, keys)),
        ("conflicts", "texts that stand under two labels", differing(keys, everything.codes)),
        ("overlap", "test texts that are also in train or valid", differing(keys, homes == 2)),
        ("rare_labels", f"labels with fewer than {RARE_BELOW} training rows", rare),
        ("unseen_labels", "labels with no training row, scored as errors", sorted(unseen)),
    ]
    return as_findings(found)


def as_findings(found: Iterable[tuple[str, str, list[str]]]) -> list[Finding]:
    """Makes findings of those (kind, message, details) that have any details."""
    return [
        Finding(kind, len(items), message.capitalize(), items)
        for kind, message, items in found
        if items
    ]
