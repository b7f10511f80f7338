"""`das-jax predict` and `das-jax explain`."""

import collections
import itertools
from collections.abc import Callable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from das_jax.classifier import results
from das_jax.classifier.abstention import REASONS
from das_jax.classifier.model import Model, Texts
from das_jax.cli.inputs import examples_of, open_inputs, say_cut, texts_of
from das_jax.data import tables, writers
from das_jax.data.columns import Columns
from das_jax.data.examples import Example, Text
from das_jax.data.rows import Row
from das_jax.support import files, limits
from das_jax.support.errors import UserError


def predict(config: ConfigDict, model_path: str, out: Path, top_k: int = 1) -> None:
    """Writes each row of the file with the model's answer added."""
    model, table, columns = open_inputs(config, model_path)

    def answer(texts: Texts) -> list[results.Record]:
        return results.predictions(model, model.predict(texts), top_k)

    _answer_rows(model, table, columns, out, answer)


def explain(
    config: ConfigDict,
    model_path: str,
    out: Path,
    top_k: int = 1,
    label: str | None = None,
    against: str | None = None,
) -> None:
    """Writes each row with its tokens' evidence and attention, as JSON Lines or a page."""
    model, table, columns = open_inputs(config, model_path)
    chosen = model.labels.chosen(label), model.labels.chosen(against)
    if out.suffix.lower() == ".html":
        return _write_page(model, model_path, table, columns, out, chosen)

    def answer(texts: Texts) -> list[results.Record]:
        return results.explain(model, texts, *chosen, top_k)

    return _answer_rows(model, table, columns, out, answer)


def _answer_rows(
    model: Model,
    table: tables.Table,
    columns: Columns,
    out: Path,
    answer: Callable[[Texts], list[results.Record]],
) -> None:
    """Streams the table's rows through `answer` into `out`."""
    counts: collections.Counter[str] = collections.Counter()
    cuts = model.preprocessor.max_tokens

    def work(rows: list[tuple[Row, Text]], texts: Texts) -> list[results.Record]:
        answered = zip(rows, answer(texts), strict=True)
        if model.several:
            return [_with_sets(model, columns, row, record, out) for (row, _), record in answered]
        return [joined(row.cells, record) for (row, _), record in answered]

    def records() -> Iterator[results.Record]:
        for chunk in model.tokenized(work, texts_of(model, table, columns), itemgetter(1)):
            counts.update(map(itemgetter("reason"), chunk))
            counts["cut"] += sum(r["cut_tokens"] > 0 for r in chunk) if cuts else 0
            yield from chunk

    def header() -> results.Record:
        # A pass of its own: JSON rows need not all have the same fields.
        theirs = writers.header_of(row.cells for row in table)
        return joined(theirs, answer([Example("", mask=model.empty_mask)])[0])

    writers.write_records(out, header, records())
    _say_written(model, out, counts)
    say_cut(model, counts["cut"])


def _with_sets(
    model: Model, columns: Columns, row: Row, record: results.Record, out: Path
) -> results.Record:
    """Sets of labels, the row's own too, are lists in JSON and joined in a spreadsheet."""
    cells, as_json = dict(row.cells), out.suffix.lower() == ".jsonl"
    own = cells.get(name := columns.label or "")
    if as_json and isinstance(own, str) and (labels := columns.style.labels_in(own)) is not None:
        cells[name] = labels
    elif not as_json and isinstance(own, list):
        cells[name] = model.in_a_cell(columns.labels_of(row))
    return joined(cells, record if as_json else results.for_spreadsheet(model, record))


def joined(cells: dict[str, Any], record: results.Record) -> results.Record:
    """The input's columns, then ours. One of theirs with a name of ours becomes input_NAME."""
    if record.keys().isdisjoint(cells):
        return cells | record

    def free(name: str) -> str:
        return free(f"input_{name}") if name in record or name in cells else name

    return {free(name) if name in record else name: v for name, v in cells.items()} | record


def _write_page(
    model: Model,
    model_path: str,
    table: tables.Table,
    columns: Columns,
    out: Path,
    chosen: tuple[int, int],
) -> None:
    from das_jax.reports import cards
    from das_jax.reports.explain_page import explain_page, with_ids
    from das_jax.reports.origin import Origin

    rows = list(itertools.islice(examples_of(model, table, columns), limits.PAGE_ROWS + 1))
    if len(rows) > limits.PAGE_ROWS:
        raise UserError(
            f"{table.path} has more than {limits.PAGE_ROWS:,} rows, the most that a page can "
            "hold. Write .jsonl instead, or explain a part of the file."
        )

    def labelled(row: Row, example: Example) -> Example:
        return example._replace(label=columns.label_of(row))

    origin = Origin.of_table(model_path, table)
    given = itertools.starmap(labelled, rows)
    examples = with_ids([row for row, _ in rows], given, columns.names, origin)
    shown = list(cards.explain_as_cards(model, examples, *chosen))
    files.write_text(out, explain_page(model, shown, origin))
    _say_written(model, out, collections.Counter(card.reason for card in shown))


def _say_written(model: Model, out: Path, by_reason: collections.Counter[str]) -> None:
    counts = np.array([by_reason[reason] for reason in REASONS])
    why = ", ".join(
        f"{by_reason[reason]:,} {reason}" for reason in REASONS[1:] if by_reason[reason]
    )
    rest = f", the rest abstain ({why})" if why else ""
    print(
        f"Wrote {counts.sum():,} rows to {out}; {counts[0] / counts.sum():.1%} are answered{rest}."
    )
    if not model.abstention.promises:
        print(model.abstention.note)
    elif drift := model.abstention.drift(counts):
        print(drift)
