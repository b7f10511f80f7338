"""A model's answers as the rows that users get: the same in files, in Python and over HTTP."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np

from das_jax.classifier.model import Answers, Explained, Model
from das_jax.support import parallel

Item = TypeVar("Item")
Result = TypeVar("Result")
Record = dict[str, Any]

_SIMILAR_CASES = 3


class Token(msgspec.Struct, gc=False):
    start: int
    end: int
    attention: float
    evidence: float


def in_chunks(
    work: Callable[[list[Item]], Result], items: Iterable[Item], size: Callable[[Item], int]
) -> Iterator[Result]:
    """Applies `work` to runs of items, in order and in bounded memory.

    Two runs are under way at a time, so that one is segmented while XLA works on the other.
    """
    return parallel.in_threads(work, parallel.runs(items, size), threads=2)


def predict_all(model: Model, texts: Sequence[str]) -> Answers:
    parts = list(in_chunks(model.predict, texts, len)) or [model.predict([])]
    return Answers(*map(np.concatenate, zip(*parts, strict=True)))


def prediction_names(model: Model, top_k: int) -> list[str]:
    ranks = range(2, min(top_k, len(model.labels)) + 1)
    runners_up = [f"{name}_{rank}" for rank in ranks for name in ("prediction", "probability")]
    return ["prediction", "probability", "abstain", *runners_up] + ["cut_tokens"] * bool(
        model.max_tokens
    )


def predictions(model: Model, answers: Answers, top_k: int = 1) -> list[Record]:
    def named(numbers: np.ndarray) -> list[Any]:
        return [model.labels[number] for number in numbers.tolist()]

    columns = [named(answers.best), answers.confidence.tolist(), answers.abstain.tolist()]
    if top_k > 1:
        for ranked in np.argsort(-answers.scores, axis=1, kind="stable").T[1:top_k]:
            columns += named(ranked), answers.probabilities[np.arange(len(ranked)), ranked].tolist()
    if model.max_tokens:
        columns.append(answers.cut.tolist())
    names = prediction_names(model, top_k)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def explanations(model: Model, explained: Explained, top_k: int = 1) -> list[Record]:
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
    """For each text, the kept training cases whose pooled states are nearest to its own."""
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
