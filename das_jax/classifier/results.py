"""A model's answers as the rows that users get: the same in files, in Python and over HTTP."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, cast

import msgspec
import numpy as np

from das_jax.classifier.abstention import REASONS
from das_jax.classifier.model import Explained, Model, Texts
from das_jax.classifier.output import Answers, SeveralLabels
from das_jax.data.examples import Text

Record = dict[str, Any]

_SIMILAR_CASES = 3


class Token(msgspec.Struct, gc=False):
    """One token of an explanation, with offsets into the user's string."""

    start: int
    end: int
    attention: float
    evidence: float


def predict_all(model: Model, texts: Sequence[Text]) -> Answers:
    """Answers any number of texts, a batch at a time."""
    parts = model.tokenized(lambda _, tokens: model.predict(tokens), texts)
    return Answers(*map(np.concatenate, zip(*parts, strict=True)))


def predictions(model: Model, answers: Answers, top_k: int = 1) -> list[Record]:
    """Turns answers into the rows that `predict` writes, with the runners-up to rank `top_k`."""

    def named(numbers: np.ndarray) -> list[Any]:
        return list(map(model.labels.names.__getitem__, numbers.tolist()))

    columns = {"prediction": named(answers.top), "probability": answers.confidence.tolist()}
    columns["abstain"] = answers.abstain.tolist()
    columns["reason"] = list(map(REASONS.__getitem__, answers.reason.tolist()))
    if model.several:
        columns |= _set_columns(model, answers, top_k)
    elif top_k > 1:
        for rank, ranked in enumerate(np.argsort(-answers.scores, kind="stable").T[1:top_k], 2):
            own = answers.probabilities[np.arange(len(ranked)), ranked]
            columns |= {f"prediction_{rank}": named(ranked), f"probability_{rank}": own.tolist()}
    if model.preprocessor.max_tokens:
        columns["cut_tokens"] = answers.cut.tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _chosen_and_doubted(model: Model, answers: Answers) -> tuple[list[list[int]], list[list[int]]]:
    """Each text's labels from the strongest down, and its labels in doubt."""
    rule = cast(SeveralLabels, model.rule)
    margins = zip(answers.best, -rule.margins(answers.scores), strict=True)
    return [sorted(own, key=row.__getitem__) for own, row in margins], rule.in_doubt(answers)


def _set_columns(model: Model, answers: Answers, top_k: int) -> dict[str, list[Any]]:
    """With `top_k` above 1, so many of the likeliest labels have their probability given too."""
    (chosen, doubted), names = _chosen_and_doubted(model, answers), model.labels.names
    likeliest = np.argsort(-answers.scores, kind="stable")[:, :top_k] if top_k > 1 else None
    probabilities = []
    for row, values in enumerate(answers.probabilities):
        shown = chosen[row] + doubted[row] + ([] if likeliest is None else [*likeliest[row]])
        probabilities.append({str(names[n]): float(values[n]) for n in shown})
    return {
        "prediction": [[names[n] for n in numbers] for numbers in chosen],
        "in_doubt": [[names[n] for n in numbers] for numbers in doubted],
        "label_probabilities": probabilities,
    }


def for_spreadsheet(model: Model, record: Record) -> Record:
    """Joins the lists of labels in a row of `predictions`, so that each reads back as labels."""
    if not model.several:
        return record
    return record | {name: model.in_a_cell(record[name]) for name in ("prediction", "in_doubt")}


def explain(
    model: Model, texts: Texts, label: int = -1, against: int = -1, top_k: int = 1
) -> list[Record]:
    """Gives the rows that `explain` writes. `label` and `against` are as in `Model.explain`.

    With several labels a text, a row's `labels` explain each one that is predicted or in doubt.
    """
    texts = model.preprocessor(texts)
    explained = model.explain(texts, label, against)
    records = explanations(model, explained, top_k)
    if not isinstance(rule := model.rule, SeveralLabels):
        return records
    answers, first = explained.answers, explained.label.tolist()
    shown = zip(*_chosen_and_doubted(model, answers), strict=True) if label < 0 else ()
    further = [
        (row, number)
        for row, (chosen, doubted) in enumerate(shown)
        for number in dict.fromkeys(chosen + doubted)
        if number != first[row]
    ]
    splits = list(records)
    for start in range(0, len(further), max(len(texts), 1)):  # No batch is larger than the first.
        rows, numbers = np.array(further[start : start + len(texts)]).T
        splits += _splits(model, model.explain(texts.take(rows), numbers, against))
    thresholds = np.broadcast_to(rule.thresholds, len(model.labels))
    for (row, number), split in zip([*enumerate(first), *further], splits, strict=True):
        records[row].setdefault("labels", []).append(
            {
                "label": model.labels[number],
                "predicted": number in answers.best[row],
                "probability": float(answers.probabilities[row, number]),
                "threshold": float(thresholds[number]),
                **{name: split[name] for name in ("score", "bias", "tokens")},
            }
        )
    return records


def explanations(model: Model, explained: Explained, top_k: int = 1) -> list[Record]:
    """Turns explanations, which are of one label a text, into rows."""
    answered = predictions(model, explained.answers, top_k)
    records = list(map(operator.or_, answered, _splits(model, explained)))
    for record, similar in zip(records, similar_cases(model, explained), strict=False):
        record["similar"] = similar
    return records


def _splits(model: Model, explained: Explained) -> Iterator[Record]:
    """Each text's explained label, with its score split over the tokens."""
    tokens = explained.tokens
    # Shorter files, and still a sum over a long text that matches its score.
    weights = (np.round(x.astype(np.float64), 9) for x in (explained.attention, explained.evidence))
    each = list(map(Token, *(x.tolist() for x in (tokens.starts, tokens.ends, *weights))))
    bounds = tokens.bounds.tolist()
    facts = (
        x.tolist() for x in (explained.label, explained.against, explained.score, explained.bias)
    )
    for row, (label, against, score, bias) in enumerate(zip(*facts, strict=True)):
        record = {"explained": model.labels[label]}
        if against >= 0:
            record["against"] = model.labels[against]
        record.update(score=score, bias=bias, approximate=not model.exact)
        yield record | {"tokens": each[bounds[row] : bounds[row + 1]]}


def similar_cases(model: Model, explained: Explained) -> list[list[Record]]:
    """Finds, for each text, the kept training cases with the nearest pooled states."""
    if not (cases := model.cases):
        return []
    found, count = [], min(_SIMILAR_CASES, len(cases.texts))
    for start in range(0, len(explained.summary), 64):
        for cosines in explained.summary[start : start + 64] @ cases.summaries.T:
            nearest = sorted(
                np.argpartition(-cosines, count - 1)[:count], key=lambda i: -cosines[i]
            )
            found.append(
                [
                    {
                        "text": cases.texts[case],
                        "label": model.labels[cases.labels[case]],
                        "similarity": round(float(cosines[case]), 4),
                    }
                    for case in nearest
                    if cosines[case] > 0
                ]
            )
    return found
