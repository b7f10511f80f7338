"""The X, y and groups that Python callers pass, as examples."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np
import scipy.sparse

from das_jax.classifier.model import Matrix, Model
from das_jax.data import grouping
from das_jax.data.examples import Example, Examples, label_set, members
from das_jax.data.loading import Loaded
from das_jax.data.rows import is_blank
from das_jax.data.side_columns import group_number
from das_jax.support import limits
from das_jax.support.errors import UserError

_COLLECTIONS = list | tuple | Set | np.ndarray


def loaded(X: Any, labels: list[Any], groups: Any, sample_weight: Any) -> Loaded:
    """Gives the rows that have a text, a label and a weight, as if read from a file."""
    texts = read_texts(X)
    given = {"y": labels, "groups": groups, "sample_weight": sample_weight}
    columns = {name: _column(values, name) for name, values in given.items() if values is not None}
    for name, values in columns.items():
        if len(values) != len(texts):
            what = "labels" if name == "y" else "values"
            raise UserError(f"X has {len(texts):,} texts and {name} has {len(values):,} {what}.")
    weights = np.array(columns.get("sample_weight", [1] * len(texts)), np.float32)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise UserError("sample_weight must hold numbers of 0 or more.")
    rows = [
        row
        for row, text in enumerate(texts)
        if text.strip() and not is_blank(labels[row]) and weights[row]
    ]
    examples = Examples.of([Example(texts[row], labels[row], f"row {row}") for row in rows])
    if sample_weight is not None and rows:
        examples = examples.having(weights=weights[rows] / weights[rows].mean())
    side = {}
    if groups is not None:
        side["group"] = read_groups(columns["groups"], len(texts))[rows]
    given_rows = zip(texts, labels, weights, strict=True)
    unlabelled = [x for x, label, weight in given_rows if is_blank(label) and weight and not side]
    return Loaded("y", {"train": examples}, {}, side, unlabelled=unlabelled)


def read_groups(groups: Any, rows: int) -> np.ndarray:
    """Numbers each row's group as a file's column would be numbered."""
    if len(values := _column(groups, "groups")) != rows:
        raise UserError(f"X has {rows:,} texts and groups has {len(values):,} values.")
    return np.array(list(map(group_number, values)), np.uint64)


def for_model(model: Model, X: Any, y: Any) -> Examples:
    """Gives every row with its label in the model's form, or with None."""
    texts = read_texts(X)
    columns = model.matrix.columns if model.matrix else None
    labels: list[Any] = [None] * len(texts) if y is None else read_labels(y, columns)[0]
    if len(labels) != len(texts):
        raise UserError(f"X has {len(texts):,} texts and y has {len(labels):,} labels.")
    if not model.several and any(isinstance(label, tuple) for label in labels):
        raise UserError("This model gives one label a text. Pass one label a text in y.")
    own = (None if is_blank(x) else label_set(members(x)) if model.several else x for x in labels)
    return Examples.of(list(map(Example, texts, own, (f"row {n}" for n in range(len(texts))))))


def scorable(model: Model, X: Any, y: Any, groups: Any) -> tuple[Examples, np.ndarray | None]:
    """Gives the rows that have a text and a label, with near copies grouped, and their `groups`."""
    every = for_model(model, X, y)
    rows = every[np.array([x.label is not None and bool(x.text.strip()) for x in every], bool)]
    if not rows:
        raise UserError("No row has both a text in X and a label in y.")
    numbers = None if groups is None else read_groups(groups, len(every))
    rows = grouping.grouped({"": rows.labelled(rows.labels)}, numbers, near=True)[0][""]
    return rows, None if numbers is None else numbers[rows.rows]


def read_labels(y: Any, columns: list[Any] | None = None) -> tuple[list[Any], Matrix | None]:
    """Each row's label or `label_set`, and the form of `y` if it is an indicator matrix."""
    if y is None:
        raise UserError("fit requires y to be passed, but the target y is None. Give the labels.")
    y = list(y) if isinstance(y, Iterator) else y
    if (marks := _indicator(y)) is not None:
        names = columns or _column(getattr(y, "columns", range(marks.shape[1])), "y.columns")
        if len(set(names)) != marks.shape[1]:
            raise UserError(
                f"y has {marks.shape[1]} columns for {len(set(names))} labels. Give one each."
            )
        _check_labels(names)
        rows = np.split(marks.indices, marks.indptr[1:-1])
        return [label_set(names[n] for n in row) for row in rows], Matrix(
            names, scipy.sparse.issparse(y)
        )
    labels = _column(y, "y")
    if not any(isinstance(x, _COLLECTIONS) for x in labels):
        _check_labels(labels)
        return labels, None
    sets = [_listed(x) for x in labels]
    _check_labels([label for own in sets for label in own or ()])
    return [None if own is None else label_set(own) for own in sets], None


def _listed(labels: Any) -> list[Any] | None:
    """One row's labels, where rows have several. None is a row that is not labelled."""
    if not isinstance(labels, _COLLECTIONS):
        return None if is_blank(labels) else [labels]
    return [label for label in _column(list(labels), "y") if not is_blank(label)]


def _indicator(y: Any) -> scipy.sparse.csr_array | None:
    """Reads a table of two or more columns, or rows of equal length that hold only 0 and 1."""
    if scipy.sparse.issparse(y):
        marks = scipy.sparse.csr_array(y)
        values = marks.data
    else:
        try:
            values = np.asarray(y if hasattr(y, "columns") else list(y))
        except (ValueError, TypeError):  # Rows of different lengths, or no rows at all.
            return None
        if values.ndim != 2 or values.shape[1] < 2:
            return None
        marks = values
    if all(isinstance(x, int | float) and x in (0, 1) for x in set(values.ravel().tolist())):
        return scipy.sparse.csr_array(marks != 0)
    if len(getattr(y, "shape", ())) == 2:
        raise UserError(
            f"y has shape {y.shape}, and holds more than 0 and 1. Pass one column, an indicator "
            "matrix, or a list of labels for each text."
        )
    return None


def _check_labels(labels: list[Any]) -> None:
    given = [label for label in labels if not is_blank(label)]
    if len({isinstance(x, str) for x in given}) > 1 or not all(
        isinstance(x, str | int | float) for x in given
    ):
        raise UserError("y must hold labels that are all strings, or all numbers.")
    if fractions := [x for x in given if isinstance(x, float) and not x.is_integer()]:
        raise UserError(
            f"y is continuous: it holds {fractions[0]}. A classifier needs labels, so bin the "
            "values, or pass them as strings if each is a label."
        )


def _column(values: Any, name: str) -> list[Any]:
    """A list, an array or one pandas column as plain Python values, with None for a gap."""
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        raise UserError(f"{name} must be a list, an array or a column. For one text, pass [text].")
    if isinstance(values, Mapping | Set):
        raise UserError(
            f"{name} is a {type(values).__name__}. Pass a list of its values, in order."
        )
    if hasattr(values, "notna"):
        values = values.astype(object).where(values.notna(), None)
    if hasattr(values, "shape"):
        if len(values.shape) > 1 and values.shape[1:] != (1,):
            raise UserError(f"{name} has shape {values.shape}. Pass one column, not a table.")
        values = np.asarray(values).ravel()
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def read_texts(values: Any) -> list[str]:
    """Gives the texts of `X`, with an empty one for a gap."""
    texts = _column(values, "X")
    for row, text in enumerate(texts):
        if isinstance(text, str):
            limits.check_text(text, f"X[{row}]")
        elif is_blank(text):
            texts[row] = ""
        else:
            raise UserError(f"X[{row}] is of type {type(text).__name__}. Pass texts as strings.")
    return texts
