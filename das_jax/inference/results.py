"""A model's answers as the rows that users get: the same in files, in Python and over HTTP."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec
import numpy as np

from das_jax import metrics
from das_jax.data.examples import Example
from das_jax.data.rows import MaskedText
from das_jax.inference.model import Answers, Explained, Model

Item = TypeVar("Item")
Result = TypeVar("Result")
Record = dict[str, Any]

_CHUNK_CHARACTERS, _CHUNK_ROWS = 1 << 20, 16384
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

    def runs() -> Iterator[list[Item]]:
        run, total = [], 0
        for item in items:
            run.append(item)
            total += size(item)
            if total >= _CHUNK_CHARACTERS or len(run) >= _CHUNK_ROWS:
                yield run
                run, total = [], 0
        if run:
            yield run

    source = runs()
    first = list(itertools.islice(source, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    with ThreadPoolExecutor(2) as pool:
        waiting: collections.deque[Future[Result]] = collections.deque()
        for run in itertools.chain(first, source):
            waiting.append(pool.submit(work, run))
            if len(waiting) > 2:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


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


def evaluate(model: Model, examples: Sequence[Example], answers: Answers) -> Record:
    """The scores of `answers`. A label that the model never saw is an error, and is named."""
    numbers = model.numbers_of(examples)
    gold = [e.label if n < 0 else model.labels[n] for e, n in zip(examples, numbers, strict=True)]
    predicted = [model.labels[number] for number in answers.best]
    scores = metrics.classification_scores(gold, predicted, model.label_counts)
    correct, per_label = numbers == answers.best, scores.pop("per_label")
    return {
        **scores,
        "calibration_error": metrics.calibration_error(answers.confidence, correct),
        **metrics.abstention_scores(answers.abstain, correct),
        "cut_texts": int(np.count_nonzero(answers.cut)),
        **attention_scores(model, [example.text for example in examples], answers.best, numbers),
        "per_label": per_label,
    }


def attention_scores(
    model: Model, texts: Sequence[str], predicted: np.ndarray, gold: np.ndarray
) -> dict[str, float]:
    """What becomes of the impermissible tokens, if there are words or masks to say which."""
    if not model.impermissible.applies(texts):
        return {}

    def work(rows: list[int]) -> tuple[np.ndarray, np.ndarray]:
        encoded = model.encode([MaskedText(texts[n], getattr(texts[n], "spans", ())) for n in rows])
        found = model.network.inspect(encoded.inputs, predicted[rows])
        parts = model.logit_parts(encoded, found.muted_logits)
        return found.mass, model.answers(parts, encoded).best

    parts = in_chunks(work, range(len(texts)), lambda row: len(texts[row]))
    mass, muted = map(np.concatenate, zip(*parts, strict=True))
    scores = {"attention_mass": mass.mean(), "muted_accuracy": np.mean(muted == gold)}
    if model.module.restricted:
        scores["attention_mass_max"] = mass.max(axis=1).mean()
    return {name: float(value) for name, value in scores.items()}


def summary(scores: Record) -> str:
    """The main figures of `evaluate`, in a line."""
    names = {"accuracy": "accuracy", "macro_f1": "macro-F1", "tail_f1": "tail F1"}
    names["attention_mass"] = "attention on impermissible tokens"
    parts = [f"{names[key]} {scores[key]:.1%}" for key in names if scores.get(key) is not None]
    answered = f"{scores['coverage']:.1%} of {scores['rows']:,} rows answered"
    if scores["answered_accuracy"] is not None:
        answered += f", at accuracy {scores['answered_accuracy']:.1%}"
    return f"{', '.join(parts)}; {answered}."
