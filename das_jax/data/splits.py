"""Splits that keep each group of rows on one side: by label, by time, or into folds."""

import collections
from collections.abc import Mapping

import numpy as np
import scipy.sparse

from das_jax.data.examples import Examples, members, sorted_labels, text_keys
from das_jax.data.identifiers import shaped
from das_jax.support import parallel

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # As a fraction of 2**64.
_GROUPS_FOR_EVERY_SPLIT = 5  # From here on, a tenth of a label rounds to one.


def copies(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Groups rows by key: group `i`, by first use, is `rows[bounds[i]:bounds[i + 1]]`."""
    _, first, text, sizes = np.unique(keys, True, True, True)
    return np.argsort(first[text], kind="stable"), np.append(0, np.cumsum(sizes[first.argsort()]))


def split(
    examples: Examples, shares: Mapping[str, float], seed: int, carry: float = 1
) -> dict[str, Examples]:
    """Gives each named split its share of every label; the rest is `train`.

    Every label keeps an example in `train`. What rounding withholds from one label, up to `carry`
    rows, goes to the next, so that rare labels are held out in proportion too.
    """
    if examples.several:
        return _split_sets(examples, shares, seed)
    (rows, bounds), codes = copies(examples.groups), examples.codes
    owners, sizes = codes[rows[bounds[:-1]]], np.diff(bounds)
    rng, names = np.random.default_rng(seed), ["train", *shares]
    home, in_train = np.zeros(len(examples), np.int8), np.bincount(codes).tolist()
    owed = dict.fromkeys(shares, 0.0)
    for label in sorted_labels(examples.names[code] for code in np.unique(owners)):
        texts = np.flatnonzero(owners == examples.names.index(label))
        for name, share in shares.items():
            owed[name] = min(owed[name], carry) + share * int(sizes[texts].sum())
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


def _split_sets(examples: Examples, shares: Mapping[str, float], seed: int) -> dict[str, Examples]:
    """Iterative stratification (Sechidis et al. 2011) of whole groups, from the rarest label up.

    A label with a group for each split gets one in each, and the others stay in `train`.
    """
    names, share = ["train", *shares], np.array([1 - sum(shares.values()), *shares.values()])
    _, group, sizes = np.unique(examples.groups, return_inverse=True, return_counts=True)
    by_group = _label_counts(examples, group)
    by_label = by_group.tocsc()
    waiting = np.diff(by_label.indptr)  # Each label's groups that have no split yet.
    too_rare = waiting < len(names)
    home, held = np.full(len(sizes), -1), np.zeros((len(waiting), len(names)))
    filled, rng = np.zeros(len(names)), np.random.default_rng(seed)
    for label in np.argsort(waiting, kind="stable"):
        own = by_label.indices[by_label.indptr[label] : by_label.indptr[label + 1]]
        for chosen in rng.permutation(own[home[own] < 0]):
            entries = slice(*by_group.indptr[chosen : chosen + 2])
            labels, counts = by_group.indices[entries], by_group.data[entries]
            # Rare labels may swell a small split, but only by half.
            has_room = (filled == 0) | (filled + sizes[chosen] <= 1.5 * share * len(examples))
            lacking = np.flatnonzero((held[label] == 0) & has_room)
            if too_rare[label] or ((waiting[labels] == 1) & (held[labels, 0] == 0)).any():
                side = 0
            elif len(lacking):
                side = lacking[0]
            else:
                load = (held[label] + counts[labels == label] / 2) / share
                side = int(np.where(has_room, load, np.inf).argmin())
            home[chosen] = side
            held[labels, side] += counts
            filled[side] += sizes[chosen]
            waiting[labels] -= 1
    return {name: examples[home[group] == number] for number, name in enumerate(names)}


def _label_counts(examples: Examples, group: np.ndarray) -> scipy.sparse.csr_array:
    """Counts each group's rows of each label: [groups, labels + 1]. The last is the empty set."""
    numbers = {label: at for at, label in enumerate([*sorted_labels(examples.counts()), None])}
    marked = examples.recoded(lambda labels: members(labels) or (None,))
    rows = scipy.sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))))
    return rows @ marked.indicator(lambda label: numbers.get(label, -1), len(numbers))


def by_hash(
    examples: Examples, group_names: np.ndarray | None, shares: Mapping[str, float], seed: int
) -> tuple[dict[str, Examples], np.ndarray]:
    """Splits by a hash of each group's name or first text, so that new rows move no old one.

    The exception is a rare label that chance left out of a split: one of its groups moves there.
    Gives the splits, and the groups that moved.
    """
    groups, first, group, sizes = np.unique(examples.groups, True, True, True)
    keys = _keys_without_identifiers(examples, first)
    if group_names is not None:
        keys = np.where(group_names[first], group_names[first], keys)
    salt = np.random.default_rng(seed).integers(2**64, dtype=np.uint64) | np.uint64(1)
    draws = keys * salt / 2**64  # Multiply-shift hashing, to [0, 1).
    edges = np.cumsum([1 - sum(shares.values()), *shares.values()])[:-1]
    drawn = np.searchsorted(edges, draws)
    home = drawn.copy()
    by_group = _label_counts(examples, group).astype(bool).astype(int)
    by_label, sides = by_group.tocsc(), len(shares) + 1
    held = by_label.T @ np.eye(sides, dtype=int)[home]  # Groups, [labels, splits].
    counts = held.sum(1)
    enough = counts >= (sides if examples.several else _GROUPS_FOR_EVERY_SPLIT)
    for label in np.argsort(counts, kind="stable"):
        own = by_label.indices[by_label.indptr[label] : by_label.indptr[label + 1]]
        for side in range(sides if enough[label] else 1):
            if held[label, side]:
                continue
            for chosen in own[np.lexsort((draws[own], sizes[own]))]:
                labels = by_group.indices[slice(*by_group.indptr[chosen : chosen + 2])]
                # Every label must be trained on; no other move may leave a gap of its own.
                if side == 0 or (held[labels, home[chosen]] > 1).all():
                    held[labels, home[chosen]] -= 1
                    held[labels, side] += 1
                    home[chosen] = side
                    break
    made = {name: examples[home[group] == number] for number, name in enumerate(["train", *shares])}
    return made, groups[home != drawn]


def _keys_without_identifiers(examples: Examples, rows: np.ndarray) -> np.ndarray:
    """Hashes these rows' texts so that no phone number or address decides a side, or the model.

    Texts that differ only in those are numbered in the file's order, so that they still spread.
    """
    in_order = np.sort(rows)
    runs = parallel.runs(examples[in_order].texts)
    keys = np.concatenate(list(parallel.in_processes(_shaped_keys, runs)))
    alike, bounds = copies(keys)
    turns = np.arange(len(keys)) - np.repeat(bounds[:-1], np.diff(bounds))
    keys[alike] += turns.astype(np.uint64) * _GOLDEN_RATIO
    return keys[np.searchsorted(in_order, rows)]


def _shaped_keys(texts: list[str]) -> np.ndarray:
    return text_keys(list(map(shaped, texts)))


def by_time(
    examples: Examples, times: np.ndarray, shares: Mapping[str, float]
) -> dict[str, Examples]:
    """Gives the named splits, in order, their shares of the latest rows; the rest is `train`.

    A group goes where its earliest row does, and rows of one time stay together.
    """
    group = np.unique(examples.groups, return_inverse=True)[1]
    earliest = np.full(len(examples), np.inf)
    np.minimum.at(earliest, group, times)
    distinct, own, sizes = np.unique(earliest[group], return_inverse=True, return_counts=True)
    before, home, end = np.cumsum(sizes) - sizes, np.zeros(len(distinct), int), len(distinct)
    for number, share in reversed(list(enumerate(shares.values(), 1))):
        wanted = sizes[:end].sum() - share * len(examples)
        start = min(int(np.abs(before - wanted).argmin()), max(end - 1, 0))
        home[start:end], end = number, start
    return {name: examples[home[own] == number] for number, name in enumerate(["train", *shares])}


def folds(examples: Examples, count: int, seed: int) -> np.ndarray:
    """Gives each row a fold. The groups are dealt label by label, each to the smallest fold."""
    _, first, group, sizes = np.unique(examples.groups, True, True, True)
    shuffled = np.argsort(first)[np.random.default_rng(seed).permutation(len(first))]
    filled, homes = np.zeros(count, int), np.zeros(len(first), int)
    strata = examples.strata()[first]
    if examples.several:  # A group goes by the rarest label of all its rows.
        np.minimum.at(strata, group, examples.strata())
    for number in shuffled[np.argsort(strata[shuffled], kind="stable")]:
        homes[number] = filled.argmin()
        filled[homes[number]] += sizes[number]
    return homes[group]
