"""Tables 1 to 4 and their kin, with the paper's figures beside ours."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from das_jax.audit.measures import average_precision
from das_jax.data import checks
from das_jax.support import parallel
from das_jax.text.phrases import Passages
from das_jax.text.tokens import Tokenizer
from experiments import scoring, splits
from experiments.das import settings
from experiments.das.study import Study
from experiments.tables import Spread, Table


def scores(title: str, methods: Sequence[str], names: Sequence[str], study: Study) -> Table:
    """Ours by score, then the paper's in the same order."""
    rows = []
    for method in methods:
        runs = study.runs(method)
        row: list[Any] = [method, len(runs), *(study.judge.spread(runs, name) for name in names)]
        published = None
        if study.task is not None and method in settings.PUBLISHED:
            figures = dict(zip(scoring.NAMES, settings.PUBLISHED[method][study.task], strict=True))
            published = " / ".join(f"{figures[n]:.2f}" if figures[n] else "–" for n in names)
        rows.append([*row, published])
    header = ["Method", "Seeds", *(scoring.NAMES[name] for name in names), "The paper's"]
    return Table(f"{title}, {study.name}", header, rows)


def data(study: Study) -> Table:
    texts = [example.text for split in study.corpus.splits.values() for example in split]
    tokenizer = Tokenizer()
    count = sum(parallel.in_chunks(lambda part: len(tokenizer(part).ids), texts, len))
    found = checks.statistics(study.corpus, count)
    ours = (round(found[name], 2) for name in ("samples", "labels", "gini", "mean_tokens"))
    rows: list[list[Any]] = [[study.name, *ours]]
    if study.task is not None:
        rows.append(["The paper's", *settings.PUBLISHED_DATA[study.task]])
    return Table("Table 2: data", ["Data", "Samples", "Labels", "Gini", "Mean tokens"], rows)


def plausibility(methods: Sequence[str], study: Study) -> Table | None:
    """Average precision of the gold label's attention against marked spans, where there are any."""
    path = study.flags.data / study.name / "rationales.jsonl"
    if not path.exists():
        print(f"There is no {path}, so plausibility is left out for {study.name}.")
        return None
    labels = study.corpus.labels
    examples = [e for e in splits.read(path, with_rationales=True) if e.label in labels]
    spans = [example.rationale for example in examples]
    rows, rng = [], np.random.default_rng(0)
    for method in *methods, "A random ranking":
        each = []
        for model in study.models(method if method in methods else methods[0]):
            found = model.explain(examples, model.labels.numbers_of(examples))
            weights = found.attention if method in methods else rng.random(len(found.attention))
            marked = Passages.of(spans).marks(found.tokens)
            precisions = average_precision(weights, found.tokens, marked)
            each.append(100 * float(np.mean(precisions)))
        rows.append([method, len(each), Spread.of(each)])
    title = f"Plausibility on {len(precisions)} marked texts, {study.name}"
    return Table(title, ["Method", "Seeds", "Average precision"], rows)
