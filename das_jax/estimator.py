"""The scikit-learn estimator."""

import contextlib
import dataclasses
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from decimal import Decimal
from pathlib import Path
from typing import Any, Self, SupportsIndex

import msgspec
import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from das_jax import config as configs
from das_jax.classifier import label_sets, results
from das_jax.classifier.abstention import REASONS
from das_jax.classifier.model import Matrix, Model
from das_jax.data.corpus import split_loaded
from das_jax.data.examples import Example, Examples, Text, label_set, members, with_masks
from das_jax.data.loading import Loaded
from das_jax.data.rows import is_blank
from das_jax.data.side_columns import group_number
from das_jax.inference import folder
from das_jax.support import limits
from das_jax.support.errors import UserError
from das_jax.support.store import TEMPORARY

_DRAWN = 50
_COLLECTIONS = list | tuple | Set | np.ndarray

Masks = Sequence[Any] | None  # For each text, a list of impermissible [start, end] spans.


class Explanation(dict[str, Any]):
    """A row as `das-jax explain` writes it, with its `text`. It draws itself in a notebook."""

    def _repr_html_(self) -> str:
        return Explanations([self])._repr_html_()


class Explanations(list[Explanation]):
    """A list of explanations that draws itself in a notebook."""

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        found = super().__getitem__(index)
        return Explanations(found) if isinstance(found, list) else found

    def _repr_html_(self) -> str:
        from das_jax.reports import cards, render

        shown = [
            cards.card(row["text"], row | {"tokens": [results.Token(**t) for t in row["tokens"]]})
            for row in self[:_DRAWN]
        ]
        return render("notebook.html", cards=shown, more=len(self) - len(shown))


class DASClassifier(ClassifierMixin, BaseEstimator):
    """A text classifier that says which words decided.

    `config` is a preset's name, a config file, a ConfigDict, or a dict such as
    `{"optim.epochs": 3}`. A search can set one field, as in `config__optim__epochs`. `fast`
    leaves the pretrained term out; after `fit`, `pretrained_` says what became of that term.
    """

    def __init__(self, config: configs.ConfigLike = None, fast: bool = False) -> None:
        self.config = config
        self.fast = fast

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Gives `config`, and with `deep` each of its fields as `config__SECTION__FIELD`."""
        params = super().get_params(deep=False)
        with contextlib.suppress(ValueError, AttributeError):  # `fit` reports these.
            fields = configs.flatten(configs.load(self.config)) if deep else {}
            params |= {f"config__{name.replace('.', '__')}": x for name, x in fields.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Sets `config`, or single fields of it as `config__SECTION__FIELD`."""
        fields = {name: params.pop(name) for name in list(params) if name.startswith("config__")}
        current = super().set_params(**params).get_params()
        changed = {
            name.removeprefix("config__").replace("__", "."): value
            for name, value in fields.items()
            if name not in current or value != current[name]
        }
        if changed:
            self.config = configs.load(self.config, changed).to_dict()
        return self

    def fit(
        self,
        X: Iterable[Any],
        y: Iterable[Any],
        groups: Iterable[Any] | None = None,
        sample_weight: Iterable[float] | None = None,
    ) -> Self:
        """Trains on the texts that have a label, and calibrates on rows that a model never saw.

        `y` has a label a text, or a list of labels a text, or is an indicator matrix.
        Rows with the same `groups` value, such as one patient's, are held out together.
        `sample_weight` weighs the rows in training, and 0 leaves one out.
        """
        from das_jax.audit.faithfulness import with_best_highlight
        from das_jax.classifier.fit import fit
        from das_jax.classifier.prepare import prepare

        config = configs.load(self.config, {"fast": True} if self.fast else {})
        labels, matrix = _labels(y)
        corpus = split_loaded(_loaded(X, labels, groups, sample_weight), config)
        given = getattr(y, "dtype", None)
        dtype = given if isinstance(given, np.dtype) and given.kind in "biuf" else None
        fitted = fit(corpus, prepare(corpus, config, TEMPORARY, folder.load_reference(config)))
        self.pretrained_ = fitted.choice
        if fitted.choice and fitted.choice.outcome == "unavailable":
            warnings.warn(fitted.choice.note, stacklevel=2)
        model = with_best_highlight(fitted.model, fitted.held_out)[0]
        return self._use(dataclasses.replace(model, matrix=matrix), None if matrix else dtype)

    def predict(self, X: Iterable[Any], masks: Masks = None) -> Any:
        """The best label of every text, also of those that `abstains` marks.

        Several labels a text come as `fit` got them: as lists, or as an indicator matrix.
        """
        model, best = self._model, self._answers(X, masks, "best")
        if not model.several:
            return self.classes_[best]
        if not model.matrix:
            return [self.classes_[list(numbers)].tolist() for numbers in best]
        marks = (label_sets.indicator(best, len(model.labels)) @ self._to_columns).astype(int)
        return marks if model.matrix.sparse else marks.toarray()

    def predict_proba(self, X: Iterable[Any], masks: Masks = None) -> np.ndarray:
        """Calibrated probabilities, with columns in the order of `classes_`."""
        probabilities = self._answers(X, masks, "probabilities")
        return probabilities @ self._to_columns if self._model.matrix else probabilities

    def score(self, X: Iterable[Any], y: Any, sample_weight: Any = None) -> float:
        """The accuracy; with several labels a text, the share of sets that are exactly right."""
        if not (model := self._model).several:
            return super().score(X, y, sample_weight)
        labels = _labels(y, model.matrix.columns if model.matrix else None)[0]
        gold = label_sets.of(map(model.labels.number, members(own)) for own in labels)
        return float(np.average(self._answers(X, None, "best") == gold, weights=sample_weight))

    def abstains(self, X: Iterable[Any], masks: Masks = None) -> np.ndarray:
        """True for each text that a person should decide."""
        return self._answers(X, masks, "abstain")

    def reasons(self, X: Iterable[Any], masks: Masks = None) -> np.ndarray:
        """Why each text abstains: "unsure", "unfamiliar" or "empty"; "" if it is answered."""
        return np.array(REASONS, object)[self._answers(X, masks, "reason")]

    def explain(
        self,
        X: Iterable[Any],
        label: Any = None,
        against: Any = None,
        top_k: int = 1,
        masks: Masks = None,
    ) -> Explanations:
        """Why `label` (by default the predicted one), or why it and not `against`."""
        model, texts = self._model, with_masks(_texts(X), masks)
        chosen = model.labels.chosen(label), model.labels.chosen(against)

        def work(part: list[Text]) -> list[Explanation]:
            records = results.explain(model, part, *chosen, top_k)
            return [
                Explanation(
                    msgspec.to_builtins(record, builtin_types=[Decimal]), text=Example.of(text).text
                )
                for text, record in zip(part, records, strict=True)
            ]

        return Explanations(row for part in model.in_chunks(work, texts) for row in part)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the same model folder as `das-jax train`."""
        folder.save(self._model, Path(path).expanduser())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Opens a model folder or a run folder."""
        return cls()._use(folder.load(Path(path)))

    def _answers(self, X: Iterable[Any], masks: Masks, field: str) -> np.ndarray:
        """Only that field is kept, as others have a value for every text and label."""

        def work(texts: list[Text]) -> np.ndarray:
            return getattr(self._model.predict(texts), field)

        return np.concatenate(list(self._model.in_chunks(work, with_masks(_texts(X), masks))))

    def _use(self, model: Model, dtype: np.dtype | None = None) -> Self:
        names = model.matrix.columns if model.matrix else model.labels.names
        labels = [float(x) if isinstance(x, Decimal) else x for x in names]
        textual = any(isinstance(label, str) for label in labels)
        self.model_, self.classes_ = model, np.array(labels, object if textual else dtype)
        return self

    @property
    def _to_columns(self) -> scipy.sparse.csr_array:
        """[labels, classes]: 1 where each of the model's labels has its column of the matrix."""
        numbers = np.array(list(map(self._model.labels.number, self.classes_.tolist())))
        return label_sets.indicator(numbers, len(self._model.labels)).T.tocsr()

    @property
    def _model(self) -> Model:
        if not hasattr(self, "model_"):
            raise NotFittedError("This DASClassifier has no model yet. Call fit or load first.")
        return self.model_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.classifier_tags.multi_label = True
        return tags


def _loaded(X: Any, labels: list[Any], groups: Any, sample_weight: Any) -> Loaded:
    texts = _texts(X)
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
        side["group"] = np.array([group_number(columns["groups"][row]) for row in rows], np.uint64)
    given_rows = zip(texts, labels, weights, strict=True)
    unlabelled = [x for x, label, weight in given_rows if is_blank(label) and weight and not side]
    return Loaded("y", {"train": examples}, {}, side, unlabelled=unlabelled)


def _labels(y: Any, columns: list[Any] | None = None) -> tuple[list[Any], Matrix | None]:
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


def _texts(values: Any) -> list[str]:
    texts = _column(values, "X")
    for row, text in enumerate(texts):
        if isinstance(text, str):
            limits.check_text(text, f"X[{row}]")
        elif is_blank(text):
            texts[row] = ""
        else:
            raise UserError(f"X[{row}] is of type {type(text).__name__}. Pass texts as strings.")
    return texts
