"""One label cell as the labels that it holds: a name, a list, or names joined by a separator."""

import dataclasses
import functools
import json
import re
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

from das_jax.data.rows import is_blank, plain

Label = str | int | float | bool | Decimal
LabelSet = tuple[Label, ...]  # Sorted, and empty where no label applies.

SEPARATORS = (";", "|", ",", "#", "、", "\n")
LOOSE_SEPARATORS = ("/", "+", " ")  # Far more often part of a name.
NONE_APPLIES = "(none)"  # What a person types where a blank would mean "not labelled yet".

_WIDE = {";": "；", "|": "｜", ",": "，", "#": "＃", "/": "／"}
_WHOLE = re.compile(r"-?\d+\.0")
_QUOTED = r"""u?'(?:[^'\\]|\\.)*'|u?"(?:[^"\\]|\\.)*\""""
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_QUOTED}|[\d.]+)\)")
_BRACKETED = re.compile(r"\[([^][]*)]|\{([^{}:]*)}|c?\((\s*['\"].*|)\)", re.DOTALL)
_ZERO_DECIMALS = re.compile(r"[.,]0+(e\+?0+)?$")
_TRUTH = {
    **dict.fromkeys(("1", "true", "yes", "y", "x", "✓", "✔", "√", "是"), True),
    **dict.fromkeys(("0", "false", "no", "n", "否"), False),
}


@dataclasses.dataclass(frozen=True)
class LabelStyle:
    """How a column writes its labels. The default takes each string for one label."""

    several: bool = False  # Whether a row's label is a set.
    separator: str = ""
    lists: bool = False  # Whether a string such as "['a', 'b']" is a list.
    whole: tuple[str, ...] = ()  # Names that are never split.
    guess: bool = False  # Whether any other separator may split a cell into `whole` names.
    none_applies: bool = False  # Whether a row may have the empty set,
    blank_is_none: bool = False  # and whether a blank cell stands for it.

    @functools.cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(map(label_key, self.whole))

    @functools.cached_property
    def _read(self) -> dict[str, list[Any]]:
        return {}

    def labels_in(self, value: Any) -> list[Any] | None:
        """Lists the labels of a string, a number or a list. A blank gives None."""
        if isinstance(value, list):
            return value
        if is_blank(value):
            return None
        if not isinstance(value, str) or not (self.separator or self.lists or self.several):
            return [value]
        if value not in self._read:  # Cells repeat.
            self._read[value] = self._parsed(value.strip())
        return self._read[value]

    def _parsed(self, cell: str) -> list[Any]:
        if label_key(cell) in self._names:
            return [cell]
        if self.several and plain(cell) in (NONE_APPLIES, "[]"):
            return []
        if self.lists and (listed := written_list(cell)) is not None:
            return listed
        found = split(cell, self.separator, self._names) if self.separator else [cell]
        for separator in (*SEPARATORS, *LOOSE_SEPARATORS) if self.guess else ():
            other = split(cell, separator, self._names)
            least = len(other) if separator in LOOSE_SEPARATORS else 1
            if self._known(other) >= max(least, self._known(found) + 1):
                found = other
        return found

    def _known(self, labels: list[str]) -> int:
        return sum(label_key(label) in self._names for label in labels)


def label_key(label: object) -> str:
    """Normalises a label's spelling: letter case, stray spaces, a full stop at the end."""
    key = plain(label).replace(" ", "").replace("\u200b", "")
    if _WHOLE.fullmatch(key):  # Programs turn the number 1 into 1.0 on their own.
        return key[:-2]
    return key.rstrip(".。") or key


def sorted_labels(labels: Iterable[Label]) -> list[Label]:
    """Sorts distinct labels, numbers before strings."""
    return sorted(set(labels), key=lambda label: (isinstance(label, str), label))


def label_set(labels: Iterable[Label]) -> LabelSet:
    """Gives labels the one form in which a row holds several."""
    return tuple(sorted_labels(labels))


def members(label: Label | LabelSet) -> LabelSet:
    """Gives a row's labels, whether it has one or a set."""
    return label if isinstance(label, tuple) else (label,)


def split(cell: str, separator: str, whole: Collection[str] = ()) -> list[str]:
    """Cuts a cell at a separator, except inside the names whose `label_key` is in `whole`."""
    either = re.escape(separator) + f"|{_WIDE[separator]}" if separator in _WIDE else ""
    cuts = [found.span() for found in re.finditer(either or re.escape(separator), cell)]
    starts, ends = [0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(cell)]
    labels, first = [], 0
    while first < len(starts):
        longer = range(len(ends) - 1, first, -1) if whole else ()
        fits = (x for x in longer if label_key(cell[starts[first] : ends[x]]) in whole)
        last = next(fits, first)
        labels.append(cell[starts[first] : ends[last]].strip())
        first = last + 1
    return [label for label in labels if label]


def joiner(names: Iterable[Label], preferred: str = "") -> str:
    """Chooses the separator for a spreadsheet: the data's own, or one that no name holds."""
    written = "".join(map(str, names))
    return preferred or next((x for x in SEPARATORS if x not in written), SEPARATORS[0])


def joined(labels: Iterable[Label], separator: str) -> str:
    """Writes a set of labels as one cell."""
    return separator.join(map(str, labels))


def truth(value: Any) -> bool | None:
    """Reads a cell of a 0/1 column, which may also say yes, true or x. None for any other."""
    return _truth(str(value))


@functools.lru_cache(256)
def _truth(written: str) -> bool | None:
    return _TRUTH.get(_ZERO_DECIMALS.sub("", plain(written)))


def listed_labels(value: list[Any] | dict[str, Any]) -> list[Any] | None:
    """Gives the labels of a JSON list or object; None if it is of no known kind."""
    if isinstance(value, dict):
        if isinstance(charges := value.get("accusation"), list):  # CAIL2018.
            return list(dict.fromkeys(re.sub(r"[][]", "", str(name)) for name in charges))
        if isinstance(choices := value.get("choices"), list):  # Label Studio.
            return listed_labels(choices)
        marks = {name: truth(mark) for name, mark in value.items()}  # spaCy's `cats`.
        return None if None in marks.values() else [name for name in marks if marks[name]]
    if _is_indicator(value):
        return [position for position, mark in enumerate(value) if truth(mark)]
    return [label for label in value if not is_blank(label)]


def _is_indicator(values: Sequence[Any]) -> bool:
    """Three or more zeros and ones cannot be distinct labels, so each stands for its position."""
    return len(values) > 2 and all(not isinstance(x, str) and x in (0, 1) for x in values)


def written_list(cell: str) -> list[Any] | None:
    """Reads a list that JSON, Python, NumPy, R or PostgreSQL wrote into a cell; else None."""
    if not cell.startswith(("[", "{", "(", "c(")):
        return None
    for written in cell, cell.replace("'", '"').replace("True", "1").replace("False", "0"):
        try:
            return listed_labels(json.loads(written))
        except (ValueError, RecursionError):
            continue
    cell = _NUMPY_SCALAR.sub(r"\1", cell)
    if re.fullmatch(rf"\[(\s*({_QUOTED}),?)+\s*]", cell):
        inner = cell[1:-1]
    elif found := _BRACKETED.fullmatch(cell):
        inner = found[found.lastindex or 0]
    else:
        return None
    if re.fullmatch(r"[\d\s.,]+", inner):
        return listed_labels([int(x) for x in re.findall(r"(?<![.\d])\d{1,18}", inner)])
    items = (x.strip() for x in re.findall(rf"\s*(?:{_QUOTED})|[^,]+", inner))
    return listed_labels([_unquoted(item) for item in items])


def _unquoted(item: str) -> str:
    if not re.fullmatch(_QUOTED, item):
        return item
    return re.sub(r"\\(.)", r"\1", item.removeprefix("u")[1:-1])
