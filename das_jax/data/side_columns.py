"""Columns beside the text and the label that decide the split: groups, split names and times."""

import array
import datetime
import hashlib
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from das_jax.data.columns import Columns, cell
from das_jax.data.rows import Row, is_blank, plain
from das_jax.data.tables import Table
from das_jax.support.errors import UserError, listing

SPLITS = ("train", "valid", "test")
_SPLIT_VALUES = {
    **dict.fromkeys(("train", "training", "训练", "训练集"), 0),
    **dict.fromkeys(("valid", "validation", "val", "dev", "development", "验证", "验证集"), 1),
    **dict.fromkeys(("test", "testing", "测试", "测试集"), 2),
}
_SPLIT_NAME = re.compile(r"split|partition|fold|(?<![a-z])(data|sub)?set$|划分|数据集")
_GROUP_NAME = re.compile(
    r"(?<![a-z])([pu]?id|uuid|no|nr|num|number|mrn|patient|case|doc|document|file|filename|source|url"
    r"|article|author|user|customer|client|subject id|thread|conversation|dialogue|session|ticket"
    r"|visit|encounter|group)(id)?(?![a-z])|号|患者|病人|病历|案件|文书|文档|用户|客户|分组"
)
_IDENTIFIER = re.compile(r"[^\W\d]{1,12}[-_ #]?\d{2,}[\w-]*|\d{5,}|[0-9a-f-]{8,}")
_DATE = re.compile(
    r"(\d{4})[-/.年](\d\d?)(?:[-/.月](?:(\d\d?)日?)?)?(?:[ T]+(\d\d?):(\d\d)(?::(\d\d))?)?"
)
_LEAST_GROUPS = 10


class Named(NamedTuple):
    """The columns that the user named. An empty group or split is searched for; "none" is not."""

    group: str = ""
    split: str = "none"
    time: str = ""


class Collector:
    """Collects one number a row from each column that may decide the split."""

    def __init__(self, named: Named) -> None:
        self._named, self._opened = named, False
        self._groups: dict[str, array.array[int]] = {}
        self._splits: dict[str, array.array[int]] = {}
        self._times = array.array("d")

    def open(self, table: Table, columns: Columns) -> None:
        """Checks that a file has the named columns. The first file also gives the candidates."""
        if table.is_review:  # Its rows are added after the split.
            return
        present = {plain(name): name for name in table.columns}
        for role, name in self._named._asdict().items():
            if name not in ("", "none") and plain(name) not in present:
                raise UserError(
                    f"{table.path} has no column {name!r}; its columns are "
                    f"{listing(table.columns)}. Name the right one with --{role}_column."
                )
        if self._opened:
            return
        self._opened = True
        taken = {*map(plain, (*columns.names, *columns.indicators, *self._named))}
        samples = {
            name: [plain(v) for row in table.sample if not is_blank(v := row.cells.get(name))]
            for key, name in present.items()
            if key not in taken
        }
        splits = [name for name, x in samples.items() if _SPLIT_VALUES.keys() & x]
        groups = [name for name, x in samples.items() if _named_as_group(name) or _are_ids(x)]
        self._groups = {name: array.array("Q") for name in _given(self._named.group, groups)}
        self._splits = {name: array.array("b") for name in _given(self._named.split, splits)}

    @property
    def group_columns(self) -> list[str]:
        """The columns that may hold the groups."""
        return list(self._groups)

    def add(self, row: Row) -> None:
        """Records the values of a row that became an example."""
        for name, numbers in self._groups.items():
            numbers.append(group_number(cell(row, name)))
        for name, numbers in self._splits.items():
            value = cell(row, name)
            numbers.append(0 if is_blank(value) else _SPLIT_VALUES.get(plain(value), -1))
            if numbers[-1] < 0 and (self._named.split or _SPLIT_NAME.search(plain(name))):
                raise UserError(
                    f"{row.place}: {name!r} is {str(value)[:40]!r}. Write train, valid or test, or "
                    "ignore the column with --split_column=none."
                )
        if name := self._named.time:
            self._times.append(_moment(cell(row, name), f"{row.place}: {name!r}"))

    def chosen(self, labels: np.ndarray) -> dict[str, Any]:
        """Gives `group`, `split` and `time` arrays, each with its `..._column`, if there is one.

        `labels` numbers those of the first split, by which a column is judged to hold groups:
        row numbers that start again in each file do not.
        """
        groups, splits = (
            {name: np.array(numbers) for name, numbers in found.items()}
            for found in (self._groups, self._splits)
        )
        if not self._named.group:
            groups = {
                name: x for name, x in groups.items() if _are_groups(x[: len(labels)], labels)
            }
        found: dict[str, Any] = {}
        if groups:  # The coarsest: a patient's visits have numbers of their own.
            name = min(groups, key=lambda x: (not _named_as_group(x), len(np.unique(groups[x]))))
            found |= {"group_column": name, "group": groups[name]}
        for name, numbers in splits.items():
            if self._named.split or (len(numbers) and numbers.min() == 0 < numbers.max()):
                found |= {"split_column": name, "split": numbers}
        if self._named.time:
            found |= {"time_column": self._named.time, "time": np.array(self._times)}
        return found


Side = Mapping[str, Any]  # What `Collector.chosen` gives.


def group_number(value: object) -> int:
    """Hashes a group's name. A blank gives 0, which stands for no group."""
    if is_blank(value):
        return 0
    name = plain(value).removesuffix(".0").encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest())


def _given(name: str, candidates: list[str]) -> list[str]:
    return [] if name == "none" else [name] if name else candidates


def _named_as_group(name: str) -> bool:
    return bool(_GROUP_NAME.search(plain(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))))


def _are_ids(values: list[str]) -> bool:
    return bool(values) and all(_IDENTIFIER.fullmatch(x) and not _DATE.match(x) for x in values)


def _are_groups(numbers: np.ndarray, labels: np.ndarray) -> bool:
    """Whether values repeat, and are neither a few categories nor other names for the labels."""
    numbers, labels = numbers[numbers > 0], labels[numbers > 0]
    groups, pairs = len(np.unique(numbers)), len(np.unique(numbers + labels.astype(np.uint64)))
    names_labels = pairs < 1.1 * groups and groups < 1.5 * len(np.unique(labels))
    return _LEAST_GROUPS <= groups < len(numbers) and not names_labels


def _moment(value: Any, place: str) -> float:
    """A number that grows with time. 03/04/2024 is refused, as it could be either month."""
    text = str(value).strip()
    try:
        if re.fullmatch(r"-?\d+(\.\d+)?", text):
            return float(text)
        if found := _DATE.fullmatch(text):
            year, month, day, hour, minute, second = (int(x or 0) for x in found.groups())
            when = datetime.datetime(year, month, day or 1, hour, minute, second)
        else:
            when = datetime.datetime.fromisoformat(text)
        return when.replace(tzinfo=when.tzinfo or datetime.UTC).timestamp()
    except (ValueError, OverflowError) as error:
        raise UserError(
            f"{place} is {'empty' if is_blank(value) else repr(text[:40])}. Give every row a "
            "number, or a date with the year first, such as 2024-03-31."
        ) from error
