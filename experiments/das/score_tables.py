"""Tables 1 to 4 and their kin, with the paper's figures beside ours."""

from collections.abc import Sequence
from typing import Any

from das_jax.data import checks
from das_jax.support import parallel
from das_jax.text.tokens import Tokenizer
from experiments import runs, scoring
from experiments.das import settings
from experiments.das.study import Study
from experiments.tables import Spread, Table


def scores(title: str, methods: Sequence[str], names: Sequence[str], study: Study) -> Table:
    """Ours by score, then the paper's in the same order."""
    rows = []
    for method in study.trained(methods):
        found = study.predictions(method)
        row: list[Any] = [method, len(found), *(study.judge.spread(found, name) for name in names)]
        published = None
        if study.task is not None and method in settings.PUBLISHED:
            figures = dict(zip(scoring.NAMES, settings.PUBLISHED[method][study.task], strict=True))
            published = " / ".join(f"{figures[n]:.2f}" if figures[n] else "–" for n in names)
        rows.append([*row, published])
    header = ["Method", "Seeds", *(scoring.NAMES[name] for name in names), "The paper's"]
    return Table(f"{title}, {study.name}", header, rows)


def training(study: Study) -> Table:
    """Whether the runs were still improving when they stopped."""
    rows = []
    for method in study.trained(settings.SEARCHED):
        results = [each.result for each in study.done[method]]
        scores = Spread.of([100 * result["valid_macro_f1"] for result in results])
        epochs = ", ".join(str(result["epoch"]) for result in results)
        rows.append([method, scores, epochs, Spread.of([*map(runs.late_gain, results)])])
    header = ["Method", "Valid macro-F1", "Epochs kept", "Gain in the last quarter"]
    return Table(f"Training, {study.name}", header, rows)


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


def plausibility(study: Study) -> Table | None:
    """Average precision of the gold label's attention against marked spans, where there are any."""
    if not study.marked:
        print(f"{study.name} has no rationales.jsonl, so its plausibility is left out.")
        return None
    rows, methods = [], study.trained(settings.MAIN)
    rankings = [(method, method, "attention") for method in methods]
    for name, method, ranking in *rankings, ("A random ranking", methods[0], "random"):
        each = [run.result["plausibility"][ranking] for run in study.done[method]]
        rows.append([name, len(each), Spread.of(each)])
    title = f"Plausibility on {len(study.marked.test)} marked texts, {study.name}"
    return Table(title, ["Method", "Seeds", "Average precision"], rows)
