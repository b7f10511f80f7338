"""Which rows belong together: exact copies, near copies, and rows of one group."""

import functools
import hashlib
import operator
from collections.abc import Iterator

import numpy as np
import scipy.sparse

from das_jax.data import near_copies
from das_jax.data.examples import Examples
from das_jax.support.store import TEMPORARY, Entry, Store

_TEMPLATED = (
    "Nearly all texts follow a few templates. The scores and the promise are for new texts that "
    "follow them too."
)


def grouped(
    parts: dict[str, Examples], given: np.ndarray | None, near: bool, store: Store = TEMPORARY
) -> tuple[dict[str, Examples], list[str]]:
    """Sets the `copies` and `groups` of all parts, which may share some, and gives any notes.

    `given` has a group number for each of the examples' `rows`; 0 is no group.
    """
    if given is None and not near:
        return parts, []
    everything = functools.reduce(operator.add, parts.values())
    keys = everything.keys
    clusters = _near(everything, store) if near else None
    copies = groups = keys if clusters is None else _first_key(clusters, keys)
    if given is not None:
        own = np.concatenate([given[part.rows] for part in parts.values()])
        groups = _first_key(_joined(copies, np.where(own, own, copies)), keys)
    found, start = {}, 0
    for name, part in parts.items():
        rows, start = slice(start, start + len(part)), start + len(part)
        found[name] = part.having(copies=copies[rows], groups=groups[rows])
    return found, [_TEMPLATED] * (near and clusters is None)


def _near(examples: Examples, store: Store) -> np.ndarray | None:
    _, first, text = np.unique(examples.keys, return_index=True, return_inverse=True)

    def make() -> Iterator[Entry]:
        yield {"clusters": near_copies.clusters(near_copies.sketch(examples[first].texts))}

    key = hashlib.sha256(examples.keys.data).hexdigest()
    found = store.under(key).entry("near_copies", make)["clusters"]
    return None if found is None else found[text]


def _joined(copies: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Numbers the rows so that those with the same copies or the same group are equal.

    A stock phrase that many groups use would chain them all together. Then copies stop linking
    groups, from the most widely used down: new groups will use such phrases too.
    """
    text, group = (np.unique(x, return_inverse=True)[1] for x in (copies, groups))
    spread = np.bincount(np.unique(np.stack([text, group]), axis=1)[0])[text]
    largest = max(2 * np.bincount(group).max(initial=0), len(group) // 50)
    for most in np.inf, 4, 2:
        linked = spread <= most
        ends = group[linked], len(group) + text[linked]
        links = scipy.sparse.coo_array((np.ones(linked.sum()), ends), (2 * len(group),) * 2)
        found = scipy.sparse.csgraph.connected_components(links, directed=False)[1][group]
        if np.bincount(found).max(initial=0) <= largest:
            return found
    return group


def _first_key(numbers: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Renames each number to a text hash of its own, so that it is unlike those of other data."""
    _, first, own = np.unique(numbers, return_index=True, return_inverse=True)
    return (keys[first] + first.astype(np.uint64))[own]
