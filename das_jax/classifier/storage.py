"""A classifier as JSON documents and arrays, and back."""

import dataclasses
from typing import Any

import numpy as np

from das_jax.classifier import label_sets
from das_jax.classifier.abstention import Abstention
from das_jax.classifier.gate import Gate
from das_jax.classifier.labels import Labels
from das_jax.classifier.model import Cases, Matrix, Model
from das_jax.classifier.output import Rule, SeveralLabels, SingleLabel
from das_jax.classifier.terms import TERMS
from das_jax.data.columns import Columns
from das_jax.support.errors import UserError, listing
from das_jax.text.impermissible import Impermissible
from das_jax.text.preprocessing import Preprocessor
from das_jax.text.tokens import Tokenizer

Stored = tuple[dict[str, Any], dict[str, Any]]  # JSON documents by name, and nested arrays.


def store(model: Model) -> Stored:
    """Gives all that prediction needs."""
    preprocessor, terms = model.preprocessor, {n: term.store() for n, term in model.terms.items()}
    settings = {
        "labels": model.labels.names,
        "train_counts": model.labels.counts,
        "max_tokens": preprocessor.max_tokens,
        "dictionary": preprocessor.tokenizer.dictionary,
        "text_rules": preprocessor.tokenizer.rules,
        "impermissible": dataclasses.asdict(preprocessor.impermissible),
        "scales": model.scales,
        "gate": model.gate and model.gate._asdict(),
        "abstention": dataclasses.asdict(model.abstention),
        "columns": model.columns and dataclasses.asdict(model.columns),
        "highlight": model.highlight,
        "several_labels": _stored_rule(model.rule),
        "matrix": model.matrix and model.matrix._asdict(),
    }
    documents: Any = {"settings": settings, "terms": {name: own[0] for name, own in terms.items()}}
    arrays: Any = {"terms": {name: own[1] for name, own in terms.items()}}
    if model.recipe:
        documents["recipe"] = model.recipe
    if cases := model.cases:
        documents["cases"] = cases.texts
        labels = label_sets.padded(cases.labels.tolist()) if model.several else cases.labels
        arrays["cases"] = {"labels": labels, "summaries": cases.summaries}
    return documents, arrays


def restore(documents: dict[str, Any], arrays: dict[str, Any]) -> Model:
    """Rebuilds the model from what `store` gave."""
    settings, terms = documents["settings"], documents["terms"]
    if unknown := terms.keys() - TERMS.keys():
        raise UserError(f"The model has the term {listing(unknown)}. Add its class to TERMS first.")
    listed, columns = settings["impermissible"], settings["columns"]
    impermissible = Impermissible(**listed | {"words": tuple(listed["words"])})
    tokenizer = Tokenizer(settings["dictionary"], settings["text_rules"])
    limits: Any = {
        n: tuple(x) if isinstance(x, list) else x for n, x in settings["abstention"].items()
    }
    return Model(
        Labels(settings["labels"], settings["train_counts"]),
        Preprocessor(tokenizer, settings["max_tokens"], impermissible),
        {name: TERMS[name].restore(x, arrays["terms"].get(name, {})) for name, x in terms.items()},
        settings["scales"],
        Abstention(**limits),
        _restored_rule(settings["several_labels"]),
        columns=columns and Columns.restored(columns),
        cases=_restored_cases(documents["cases"], **arrays["cases"])
        if "cases" in documents
        else None,
        highlight=settings["highlight"],
        matrix=settings["matrix"] and Matrix(**settings["matrix"]),
        recipe=documents.get("recipe"),
        gate=settings["gate"] and Gate(**settings["gate"]),
    )


def _stored_rule(rule: Rule) -> dict[str, Any] | None:
    if not isinstance(rule, SeveralLabels):
        return None
    return {name: np.array(value).tolist() for name, value in dataclasses.asdict(rule).items()}


def _restored_rule(fields: dict[str, Any] | None) -> Rule:
    if fields is None:
        return SingleLabel()
    arrays = (np.array(fields[name]) for name in ("offsets", "thresholds", "set_weights"))
    return SeveralLabels(fields["at_least_one"], *arrays)


def _restored_cases(texts: list[str], labels: np.ndarray, summaries: np.ndarray) -> Cases:
    if labels.ndim > 1:
        labels = label_sets.of(row[row >= 0].tolist() for row in labels)
    return Cases(texts, labels, summaries)
