"""Rows to labelled examples, with a reason for every row that is left out."""

import collections
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from das_jax.data.columns import Columns
from das_jax.data.label_cells import Label as Label
from das_jax.data.label_cells import label_key as label_key
from das_jax.data.label_cells import label_set as label_set
from das_jax.data.label_cells import members as members
from das_jax.data.label_cells import sorted_labels as sorted_labels
from das_jax.data.masks import checked_spans, spans_in
from das_jax.data.rows import Row, Spans, is_totals, plain
from das_jax.support.errors import UserError

Dropped = dict[str, list[str]]  # A reason, and the places of the rows it applies to.


class Example(NamedTuple):
    """A text, with whatever is known about it."""

    text: str
    label: Any = None  # One label, or a `LabelSet` where texts have several.
    place: str = ""  # Its file and row, for messages.
    rationale: Spans = ()
    mask: Spans | None = None  # Its impermissible passages; None if the data has no masks.

    @classmethod
    def of(cls, text: "Text") -> "Example":
        """Wraps a bare string, and gives an example back as it is."""
        return text if isinstance(text, Example) else cls(text)


Text = str | Example


def characters(text: Text) -> int:
    """Counts the characters of a string or of an example's text."""
    return len(text if isinstance(text, str) else text.text)


@dataclasses.dataclass(frozen=True, eq=False)
class Examples(Sequence[Example]):
    """A list of examples that holds a few numbers for each, and reads the rest when asked."""

    read: Callable[[int], tuple[Any, ...]]  # A row's `Example` fields, without the label.
    keys_by_row: Callable[[], np.ndarray]
    rows: np.ndarray
    masked: np.ndarray  # Whether each text brings impermissible passages along.
    codes: np.ndarray  # Into `names`.
    names: list[Any]  # The distinct labels, or the distinct sets of labels.
    known: Mapping[str, np.ndarray] = dataclasses.field(
        default_factory=dict
    )  # By row; see `having`.

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "Examples":
        """Wraps a list of examples, and gives `Examples` back as they are."""
        if isinstance(examples, Examples):
            return examples
        return cls(
            lambda row: (examples[row].text, *examples[row][2:]),
            functools.cache(lambda: text_keys([example.text for example in examples])),
            np.arange(len(examples)),
            np.array([example.mask is not None for example in examples], bool),
            *_coded([example.label for example in examples]),
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, at: Any) -> Any:
        """A slice, or an array of places or of truth values, gives `Examples`."""
        if isinstance(at, slice | np.ndarray):
            rows, masked, codes = self.rows[at], self.masked[at], self.codes[at]
            known = {name: values[at] for name, values in self.known.items()}
            return dataclasses.replace(self, rows=rows, masked=masked, codes=codes, known=known)
        return self._example(int(self.rows[at]), self.codes[at])

    def __iter__(self) -> Iterator[Example]:
        return map(self._example, _numbers(self.rows), _numbers(self.codes))

    def __add__(self, more: Sequence[Example]) -> "Examples":
        other, size = Examples.of(more), len(self)
        rows = np.concatenate([self.rows, other.rows])
        return Examples(
            lambda at: (self if at < size else other).read(int(rows[at])),
            lambda: np.concatenate([self.keys, other.keys]),
            np.arange(len(rows)),
            np.concatenate([self.masked, other.masked]),
            np.concatenate([self.codes, other.codes + len(self.names)]),
            self.names + other.names,
            {
                x: np.append(getattr(self, x), getattr(other, x))
                for x in {*self.known, *other.known}
            },
        ).recoded(lambda label: label)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    @property
    def keys(self) -> np.ndarray:
        """A hash of each text, equal for exact copies."""
        return self.keys_by_row()[self.rows]

    @property
    def copies(self) -> np.ndarray:
        """A number for each text, equal for its exact copies and any known near copies."""
        return self.known.get("copies", self.keys)

    @property
    def groups(self) -> np.ndarray:
        """A number that is equal for rows that belong in one split: copies, or one patient's."""
        return self.known.get("groups", self.copies)

    @property
    def weights(self) -> np.ndarray:
        """How much each row counts in training."""
        return self.known.get("weights", np.ones(len(self), np.float32))

    @property
    def picked(self) -> np.ndarray:
        """Marks the rows that a review added, which are trained on and never scored."""
        return self.known.get("picked", np.zeros(len(self), bool))

    def having(self, **known: np.ndarray) -> "Examples":
        """Sets `copies`, `groups`, `weights` or `picked`."""
        return dataclasses.replace(self, known={**self.known, **known})

    @property
    def texts(self) -> Sequence[str]:
        """The texts, read on demand."""
        return _Texts(self)

    @property
    def several(self) -> bool:
        """Whether each row has a set of labels."""
        return bool(self.names) and isinstance(self.names[0], tuple)

    @property
    def labels(self) -> list[Any]:
        """The label, or the set of labels, of each example."""
        return list(map(self.names.__getitem__, _numbers(self.codes)))

    @property
    def places(self) -> list[str]:
        """The file and row of each example."""
        return [example.place for example in self]

    def counts(self) -> collections.Counter[Label]:
        """Counts the examples of each label. A row with several counts for each of them."""
        counts: collections.Counter[Label] = collections.Counter()
        for name, rows in zip(self.names, np.bincount(self.codes).tolist(), strict=False):
            for label in members(name):
                counts[label] += rows
        return +counts

    def by_label(self, value_of: Callable[[Any], int]) -> np.ndarray:
        """Maps each example's label, or set of labels, to a number."""
        return np.array(list(map(value_of, self.names)), np.int32)[self.codes]

    def indicator(self, number_of: Callable[[Label], int], width: int) -> scipy.sparse.csr_array:
        """A sparse 0/1 matrix [rows, width] of the labels, without those numbered -1."""
        sets = [sorted({*map(number_of, members(name))} - {-1}) for name in self.names]
        columns = np.array([number for own in sets for number in own], np.int32)
        bounds = np.cumsum([0, *map(len, sets)], dtype=np.int32)
        parts = np.ones(len(columns), np.float32), columns, bounds
        return scipy.sparse.csr_array(parts, (len(sets), width))[self.codes]

    def strata(self) -> np.ndarray:
        """Numbers each row by its rarest label, so that a stratified sample keeps rare labels."""
        if not self.several:
            return self.codes
        counts = self.counts()
        rank = {x: at for at, x in enumerate(sorted(sorted_labels(counts), key=counts.__getitem__))}
        return self.by_label(lambda own: min((rank.get(x, 0) for x in own), default=len(rank)))

    def renamed(self, name_of: Callable[[Label], Label]) -> "Examples":
        """Maps the labels to new ones, also within sets, merging those that become equal."""
        return self.recoded((lambda own: label_set(map(name_of, own))) if self.several else name_of)

    def recoded(self, new_of: Callable[[Any], Any]) -> "Examples":
        """Maps each row's label, or whole set of labels, to a new one."""
        codes, names = _coded(list(map(new_of, self.names)))
        return dataclasses.replace(self, codes=codes[self.codes], names=names)

    def labelled(self, labels: Sequence[Any]) -> "Examples":
        """Gives each row a new label, or set of labels."""
        codes, names = _coded(labels)
        return dataclasses.replace(self, codes=codes, names=names)

    def distinct(self) -> np.ndarray:
        """Marks one row of each text, so that copies cannot make its words look common."""
        return _one_of_each(self.keys)

    def once(self) -> np.ndarray:
        """Marks one row of each cluster of `copies`, so that it counts once in a score."""
        return _one_of_each(self.copies)

    def _example(self, row: int, code: int) -> Example:
        text, *rest = self.read(row)
        return Example(text, self.names[code], *rest)


class _Texts(Sequence[str]):
    def __init__(self, examples: Examples) -> None:
        self._examples = examples

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, at: Any) -> Any:
        found = self._examples[at]
        return found.texts if isinstance(found, Examples) else found.text

    def __iter__(self) -> Iterator[str]:
        return (self._examples.read(row)[0] for row in _numbers(self._examples.rows))


def _one_of_each(keys: np.ndarray) -> np.ndarray:
    chosen = np.zeros(len(keys), bool)
    chosen[::-1][np.unique(keys[::-1], return_index=True)[1]] = True
    return chosen


def _numbers(array: np.ndarray, block: int = 4096) -> Iterator[int]:
    for start in range(0, len(array), block):
        yield from array[start : start + block].tolist()


def _coded(labels: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    return np.fromiter(map(numbers.__getitem__, labels), np.int32), list(numbers)


def text_keys(texts: Sequence[str]) -> np.ndarray:
    """Hashes texts, ignoring letter case, character width and spacing."""
    forms = (plain(text).replace(" ", "").encode(errors="surrogatepass") for text in texts)
    digests = b"".join(hashlib.blake2b(form, digest_size=8).digest() for form in forms)
    return np.frombuffer(digests, np.uint64)


def with_masks(texts: Sequence[str], masks: Sequence[Any] | None) -> Sequence[Text]:
    """Pairs texts with the masks that a caller gave for them, if any."""
    if masks is None:
        return texts
    if len(masks) != len(texts):
        raise UserError(f"There are {len(masks):,} masks for {len(texts):,} texts. Give one each.")
    return [
        Example(text, mask=checked_spans(mask, len(text), f"masks[{row}]"))
        for row, (text, mask) in enumerate(zip(texts, masks, strict=True))
    ]


def read_examples(
    rows: Iterable[Row],
    columns: Columns,
    dropped: Dropped,
    with_rationales: bool = False,
    on_kept: Callable[[Row], None] = lambda row: None,
    on_unlabelled: Callable[[str], None] = lambda text: None,
) -> Iterator[Example]:
    """Converts rows to examples, and records in `dropped` each row that is left out."""
    seen = set()
    for row in rows:
        text, label = columns.text_of(row), columns.label_of(row)
        if row.is_reviewed:  # No random sample, so it must not count in a score.
            dropped.setdefault("picked by review", []).append(row.place)
        elif (label not in seen or label == ()) and is_totals(row):
            dropped.setdefault("a row of totals", []).append(row.place)
        elif label is None:
            why = "several labels" if columns.labels_of(row) else "no label"
            dropped.setdefault(why, []).append(row.place)
            if why == "no label" and text.strip():
                on_unlabelled(text)
        elif not text.strip():
            dropped.setdefault("no text", []).append(row.place)
        else:
            spans = spans_in(row, "rationale", len(text)) if with_rationales else ()
            on_kept(row)
            seen.add(label)
            yield Example(text, label, row.place, spans, row.mask)
