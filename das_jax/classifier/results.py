"""A model's answers as the rows that users get: the same in files, in Python and over HTTP."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from das_jax.classifier.abstention import REASONS
from das_jax.classifier.model import Explained, Model
from das_jax.classifier.output import Answers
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
    parts = model.in_chunks(model.predict, texts)
    return Answers(*map(np.concatenate, zip(*parts, strict=True)))


def predictions(model: Model, answers: Answers, top_k: int = 1) -> list[Record]:
    """Turns answers into the rows that `predict` writes, with the runners-up to rank `top_k`."""

    def named(numbers: np.ndarray) -> list[Any]:
        return list(map(model.labels.names.__getitem__, numbers.tolist()))

    columns = {"prediction": named(answers.best), "probability": answers.confidence.tolist()}
    columns["abstain"] = answers.abstain.tolist()
    columns["reason"] = list(map(REASONS.__getitem__, answers.reason.tolist()))
    if top_k > 1:
        for rank, ranked in enumerate(np.argsort(-answers.scores, kind="stable").T[1:top_k], 2):
            own = answers.probabilities[np.arange(len(ranked)), ranked]
            columns |= {f"prediction_{rank}": named(ranked), f"probability_{rank}": own.tolist()}
    if model.preprocessor.max_tokens:
        columns["cut_tokens"] = answers.cut.tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def explanations(model: Model, explained: Explained, top_k: int = 1) -> list[Record]:
    """Turns explanations into the rows that `explain` writes."""
    tokens, records = explained.tokens, predictions(model, explained.answers, top_k)
    # Shorter files, and still a sum over a long text that matches its score.
    weights = (np.round(x.astype(np.float64), 9) for x in (explained.attention, explained.evidence))
    each = list(map(Token, *(x.tolist() for x in (tokens.starts, tokens.ends, *weights))))
    bounds, similar = tokens.bounds.tolist(), similar_cases(model, explained)
    facts = (
        x.tolist() for x in (explained.label, explained.against, explained.score, explained.bias)
    )
    for row, (record, label, against, score, bias) in enumerate(zip(records, *facts, strict=True)):
        record["explained"] = model.labels[label]
        if against >= 0:
            record["against"] = model.labels[against]
        record.update(score=score, bias=bias, approximate=not model.exact)
        record["tokens"] = each[bounds[row] : bounds[row + 1]]
        if similar:
            record["similar"] = similar[row]
    return records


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
