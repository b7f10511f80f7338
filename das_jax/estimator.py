"""The scikit-learn estimator."""

import contextlib
import copy
import dataclasses
import os
import warnings
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, Self, SupportsIndex

import msgspec
import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from das_jax import arrays
from das_jax import config as configs
from das_jax.classifier import label_sets, results
from das_jax.classifier.abstention import REASONS
from das_jax.classifier.model import Model
from das_jax.data.corpus import split_loaded
from das_jax.data.examples import Example, Text, members, with_masks
from das_jax.data.trained_rows import TrainedRows
from das_jax.inference import folder
from das_jax.support import files
from das_jax.support.errors import UserError
from das_jax.support.store import TEMPORARY
from das_jax.text.preprocessing import Tokenized

_DRAWN = 50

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
    trains only the n-gram term. After `fit`, `pretrained_` says what became of the pretrained one.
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
        labels, matrix = arrays.read_labels(y)
        loaded = arrays.loaded(X, labels, groups, sample_weight)
        corpus = split_loaded(loaded, config)
        given = getattr(y, "dtype", None)
        dtype = given if isinstance(given, np.dtype) and given.kind in "biuf" else None
        fitted = fit(corpus, prepare(corpus, config, TEMPORARY, folder.load_reference(config)))
        self.pretrained_ = fitted.choice
        if fitted.choice and fitted.choice.outcome == "unavailable":
            warnings.warn(fitted.choice.note, stacklevel=2)
        model = with_best_highlight(fitted.model, fitted.held_out)[0]
        model = dataclasses.replace(model, matrix=matrix, recipe=configs.recipe(config))
        self.trained_rows_: TrainedRows | None = TrainedRows.of(corpus, config.data.near_copies)
        if groups is not None:
            self.trained_rows_ = self.trained_rows_._replace(group_values=loaded.side["group"])
        return self._use(model, None if matrix else dtype)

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
        labels = arrays.read_labels(y, model.matrix.columns if model.matrix else None)[0]
        gold = label_sets.of(map(model.labels.number, members(own)) for own in labels)
        return float(np.average(self._answers(X, None, "best") == gold, weights=sample_weight))

    def abstains(self, X: Iterable[Any], masks: Masks = None) -> np.ndarray:
        """True for each text that a person should decide."""
        return self._answers(X, masks, "abstain")

    def reasons(self, X: Iterable[Any], masks: Masks = None) -> np.ndarray:
        """Why each text abstains: "unsure", "unfamiliar" or "empty"; "" if it is answered."""
        return np.array(REASONS, object)[self._answers(X, masks, "reason")]

    def answers(
        self, X: Iterable[Any], top_k: int = 1, masks: Masks = None
    ) -> list[dict[str, Any]]:
        """The fields that `das-jax predict` adds to each row, from one pass over the texts."""
        model, texts = self._model, with_masks(arrays.read_texts(X), masks)

        def work(_: list[Text], tokens: Tokenized) -> list[results.Record]:
            return results.predictions(model, model.predict(tokens), top_k)

        return [row for part in model.tokenized(work, texts) for row in part]

    def explain(
        self,
        X: Iterable[Any],
        label: Any = None,
        against: Any = None,
        top_k: int = 1,
        masks: Masks = None,
    ) -> Explanations:
        """Why `label` (by default the predicted one), or why it and not `against`."""
        model, texts = self._model, with_masks(arrays.read_texts(X), masks)
        chosen = model.labels.chosen(label), model.labels.chosen(against)

        def work(part: list[Text], tokens: Tokenized) -> list[Explanation]:
            records = results.explain(model, tokens, *chosen, top_k)
            return [
                Explanation(
                    msgspec.to_builtins(record, builtin_types=[Decimal]), text=Example.of(text).text
                )
                for text, record in zip(part, records, strict=True)
            ]

        return Explanations(row for part in model.tokenized(work, texts) for row in part)

    def audit(
        self,
        X: Iterable[Any],
        forbid: str | os.PathLike[str] | Iterable[str | Sequence[str]] | None = None,
        rows: int | None = None,
        masks: Masks = None,
    ) -> dict[str, Any]:
        """Gives what `das-jax audit` writes as JSON.

        `forbid` is a word list's path, or its lines: words, and pairs such as `("he", "she")`.
        """
        from das_jax.audit.whole import audit
        from das_jax.keywords.lists import read_word_lines

        if isinstance(forbid, str | os.PathLike):
            forbid = read_word_lines(os.fspath(forbid))
        given = () if forbid is None else forbid
        lines = [(line,) if isinstance(line, str) else tuple(line) for line in given]
        if forbid is not None and not (lines and all(x.strip() for own in lines for x in own)):
            raise UserError("forbid is empty, or has an empty word. List the words, or pass None.")
        texts = enumerate(with_masks(arrays.read_texts(X), masks))
        examples = [Example.of(text)._replace(place=f"row {row}") for row, text in texts]
        return _plain(audit(self._model, examples, lines, _at_least_one(rows)))

    def review(
        self,
        X: Iterable[Any],
        y: Iterable[Any] | None = None,
        rows: int | None = None,
        groups: Iterable[Any] | None = None,
    ) -> list[dict[str, Any]]:
        """Picks as `das-jax review` does, giving each pick's `row`, `prediction` and `why`.

        A row whose label in `y` is None is one to label.
        """
        from das_jax.review import review

        examples = arrays.for_model(self._model, X, y)
        numbers = None if groups is None else arrays.read_groups(groups, len(examples))
        picks = review(self._model, examples, self.trained_rows_, _at_least_one(rows), numbers)
        return _plain([pick._asdict() for pick in picks])

    def compare(
        self, new: Self, X: Iterable[Any], y: Iterable[Any], groups: Iterable[Any] | None = None
    ) -> dict[str, Any]:
        """Gives what `das-jax compare` writes as JSON, with this model as the old one."""
        from das_jax.classifier import comparison

        models, records = (self._model, new._model), (self.trained_rows_, new.trained_rows_)
        comparison.check_comparable(*models)
        examples, numbers = arrays.scorable(new._model, X, y, groups)
        unseen = np.ones(len(examples), bool)
        for trained in filter(None, records):
            unseen &= trained.unseen(examples, numbers)
        record, changed = comparison.compare(*models, examples, unseen, list(map(bool, records)))
        return _plain(record | {"changed": comparison.explained(*models, changed)})

    def calibrate(
        self,
        X: Iterable[Any],
        y: Iterable[Any],
        target_accuracy: float | None = None,
        groups: Iterable[Any] | None = None,
    ) -> Self:
        """Gives a copy with the same answers and a new promise, as `das-jax calibrate` does."""
        from das_jax.classifier.recalibration import recalibrate

        if target_accuracy is not None:
            configs.load({"abstain.target_accuracy": target_accuracy})  # Checks its range.
        examples, numbers = arrays.scorable(self._model, X, y, groups)
        unseen = self.trained_rows_.unseen(examples, numbers) if self.trained_rows_ else None
        calibrated = copy.copy(self)
        calibrated.model_ = recalibrate(self._model, examples, unseen, target_accuracy)[0]
        return calibrated

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the same model folder as `das-jax train`."""
        folder.save(self._model, Path(path).expanduser())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Opens a model folder or a run folder, with the config that it was trained with."""
        model = folder.load(Path(path))
        loaded = cls(model.recipe)._use(model)
        loaded.trained_rows_ = folder.trained_rows(Path(path))
        return loaded

    def _answers(self, X: Iterable[Any], masks: Masks, field: str) -> np.ndarray:
        """Only that field is kept, as others have a value for every text and label."""
        model, texts = self._model, with_masks(arrays.read_texts(X), masks)
        answer = model.classify if field in ("best", "probabilities") else model.predict
        parts = model.tokenized(lambda _, tokens: getattr(answer(tokens), field), texts)
        return np.concatenate(list(parts))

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


def _plain(record: Any) -> Any:
    """As it would come back from JSON."""
    return msgspec.json.decode(files.JSON_ENCODER.encode(record))


def _at_least_one(rows: int | None) -> int | None:
    if rows is not None and rows < 1:
        raise UserError(f"rows is {rows}. Give 1 or more, or None.")
    return rows
