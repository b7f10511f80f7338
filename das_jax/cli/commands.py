"""The commands that read one file and write another."""

import collections
import itertools
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax.classifier import evaluation, results
from das_jax.classifier.model import Model
from das_jax.data import layout, masks, spool, tables, writers
from das_jax.data.columns import Columns, find_columns
from das_jax.data.corpus import hints_of, load_corpus
from das_jax.data.examples import Dropped, Example, read_examples, respelled
from das_jax.data.rows import Row
from das_jax.inference import folder
from das_jax.support import files, limits, parallel
from das_jax.support.errors import UserError, listing
from das_jax.support.store import TEMPORARY
from das_jax.training import run_folder


def evaluate(config: ConfigDict, model_path: str, out: Path | None = None) -> None:
    """Scores a model on a labelled file, and prints the main figures."""
    if out:
        _check_out(out, [".json"], config.data.path)
    model, table, columns = _open(config, model_path, need_label=True)
    dropped: Dropped = {}
    read = read_examples(_rows(model, table, columns, measured=True), columns, dropped)
    entry = TEMPORARY.entry("examples", lambda: spool.written(read, keyed=False))
    examples = respelled(spool.opened(entry))
    if not examples:
        raise UserError(f"{table.path} has no row with a text and one label. Check --label_column.")
    scores = evaluation.evaluate(model, examples)
    scores["dropped"] = {reason: len(places) for reason, places in dropped.items()}
    if out:
        files.write_json(out, scores)
    print(evaluation.summary(scores))
    for reason, places in dropped.items():
        print(f"Rows dropped ({reason}): {len(places):,}. First: {places[0]}")
    if scores["unseen_labels"]:
        print(f"Never seen in training, and counted as errors: {listing(scores['unseen_labels'])}.")
    _say_cut(model, scores["cut_texts"])


def predict(config: ConfigDict, model_path: str, out: Path, top_k: int = 1) -> None:
    """Writes each row of the file with the model's answer added."""
    _check_out(out, writers.WRITERS, config.data.path)
    model, table, columns = _open(config, model_path)

    def answer(texts: list[Example]) -> list[results.Record]:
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
    _check_out(out, [".jsonl", ".html"], config.data.path)
    model, table, columns = _open(config, model_path)
    chosen = model.labels.chosen(label), model.labels.chosen(against)
    if out.suffix.lower() == ".html":
        return _write_page(model, table, columns, out, *chosen)

    def answer(texts: list[Example]) -> list[results.Record]:
        return results.explanations(model, model.explain(texts, *chosen), top_k)

    return _answer_rows(model, table, columns, out, answer)


def audit(
    config: ConfigDict,
    model_path: str,
    out: Path,
    forbid: str = "",
    fail_on: str | None = None,
    rows: int | None = None,
) -> None:
    """Audits the model on the file's texts, and exits with status 2 on a verdict in `fail_on`."""
    from das_jax.audit import whole
    from das_jax.keywords.lists import read_word_lines

    _check_out(out, [".json", ".html"], config.data.path, forbid)
    failing = set() if fail_on is None else _failing_verdicts(fail_on, forbid)
    lines = read_word_lines(forbid) if forbid else []
    model, table, columns = _open(config, model_path)
    layout.check_size(str(table.path), [table.path], limits.HELD_BYTES)
    examples = [
        example._replace(rationale=masks.spans_in(row, "rationale", len(example.text)))
        for row, example in _examples(model, table, columns)
    ]
    record = whole.audit(model, examples, lines, rows)
    if out.suffix.lower() == ".html":
        from das_jax.reports.audit_report import audit_report

        files.write_text(out, audit_report(model, record, examples, table.path.name))
    else:
        files.write_json(out, record)
    print(*record["verdict"], f"Wrote {out}.", sep="\n")
    if failing and (found := failing.intersection(record["forbidden"]["verdicts"].values())):
        print(f"das-jax: the audit found {' and '.join(sorted(found))}.", file=sys.stderr)
        sys.exit(2)


def _failing_verdicts(fail_on: str, forbid: str) -> set[str]:
    from das_jax.audit.forbidden import VERDICTS

    meanings = {verdict: [verdict] for verdict in VERDICTS}
    meanings["used"] = ["used_and_shown", "used_but_hidden"]
    names = [name.strip().lower() for name in fail_on.split(",")]
    if unknown := [name for name in names if name not in meanings]:
        raise UserError(f"--fail_on has {listing(unknown)}. Choose from {', '.join(meanings)}.")
    if not forbid:
        raise UserError("--fail_on judges a list of words. Add --forbid=WORDS.txt.")
    return {verdict for name in names for verdict in meanings[name]}


def keywords(config: ConfigDict, out: Path) -> None:
    """Writes the training split's keywords, for an expert to edit."""
    from das_jax.classifier.prepare import make_tokenizer
    from das_jax.keywords import select
    from das_jax.keywords.lists import write_keywords
    from das_jax.text.preprocessing import Preprocessor

    _check_out(out, writers.WRITERS, config.data.path, config.keywords.file, config.text.dictionary)
    if out.exists():  # Unlike predictions, a list that an expert has edited cannot be made again.
        raise UserError(f"{out} exists and may hold edits. Choose another --out, or remove it.")
    corpus = load_corpus(config)
    config = configs.resolve(config, len(corpus.train))
    examples, texts = Preprocessor(make_tokenizer(config), config.text.max_tokens).corpus(
        corpus.train
    )
    found = select(texts.tokens, examples, config)
    write_keywords(out, found)
    print(f"Wrote {len(found):,} keywords to {out}. Edit them, then train with --keywords={out}.")


def _check_out(out: Path, suffixes: Collection[str], *inputs: str) -> None:
    for source in (Path(name).expanduser() for name in inputs if name):
        inside = source.resolve() in out.resolve().parents
        if out.exists() and source.exists() and (inside or out.samefile(source)):
            raise UserError(f"--out={out} would overwrite the input {source}. Choose another name.")
    if run_folder.belongs_to_run(out) or (out.resolve().parent / folder.MANIFEST).exists():
        raise UserError(f"--out={out} would change a stored run or model. Choose another name.")
    if out.suffix.lower() not in suffixes or out.is_dir():
        raise UserError(f"--out={out} must be a file whose name ends in {' or '.join(suffixes)}.")


def _open(
    config: ConfigDict, model_path: str, need_label: bool = False
) -> tuple[Model, tables.Table, Columns]:
    model, hints = folder.load(model_path), hints_of(config)
    table = tables.open_table(config.data.path, hints)
    columns = find_columns(table, need_label, trained=model.columns)
    print(f"Reading the text from {listing(columns.texts)}.")
    return model, table, columns


def _rows(
    model: Model, table: tables.Table, columns: Columns, measured: bool = False
) -> Iterable[Row]:
    """With their masks, where those change the answers or are to be `measured`."""
    own = model.preprocessor.impermissible
    if own.needs_masks and not own.column and not masks.block_file(table.path).is_file():
        raise UserError(f"This model reads each text's mask. Add {masks.block_file(table.path)}.")
    if own.needs_masks or (measured and (not own.column or masks.has_column(table, own.column))):
        return masks.masked_rows(table, columns, own.column, blocks=not own.words)
    return table


def _examples(model: Model, table: tables.Table, columns: Columns) -> Iterator[tuple[Row, Example]]:
    """Each row with its text, mask and place."""
    prefix = str(table.path)
    for row in _rows(model, table, columns):
        place = row.place.removeprefix(prefix).lstrip(", /\\")
        yield row, Example(columns.text_of(row), None, place, (), row.mask)


def _answer_rows(
    model: Model,
    table: tables.Table,
    columns: Columns,
    out: Path,
    answer: Callable[[list[Example]], list[results.Record]],
) -> None:
    """Streams the table's rows through `answer` into `out`."""
    counts: collections.Counter[str] = collections.Counter()
    cuts = model.preprocessor.max_tokens

    def work(rows: list[tuple[Row, Example]]) -> list[results.Record]:
        answered = zip(rows, answer([text for _, text in rows]), strict=True)
        return [_joined(row.cells, record) for (row, _), record in answered]

    def records() -> Iterator[results.Record]:
        rows = _examples(model, table, columns)
        for chunk in parallel.in_chunks(work, rows, lambda row: len(row[1].text)):
            counts["rows"] += len(chunk)
            counts["answered"] += sum(not record["abstain"] for record in chunk)
            counts["cut"] += sum(r["cut_tokens"] > 0 for r in chunk) if cuts else 0
            yield from chunk

    def header() -> results.Record:
        # A pass of its own: JSON rows need not all have the same fields.
        theirs = writers.header_of(row.cells for row in table)
        return _joined(theirs, answer([Example("", mask=model.empty_mask)])[0])

    writers.write_records(out, header, records())
    _say_written(model, out, counts["rows"], counts["answered"])
    _say_cut(model, counts["cut"])


def _joined(cells: dict[str, Any], record: results.Record) -> results.Record:
    """The input's columns, then ours. One of theirs with a name of ours becomes input_NAME."""
    if record.keys().isdisjoint(cells):
        return cells | record

    def free(name: str) -> str:
        return free(f"input_{name}") if name in record or name in cells else name

    return {free(name) if name in record else name: v for name, v in cells.items()} | record


def _write_page(
    model: Model, table: tables.Table, columns: Columns, out: Path, label: int, against: int
) -> None:
    from das_jax.reports import cards, render

    rows = list(itertools.islice(_examples(model, table, columns), limits.PAGE_ROWS + 1))
    if len(rows) > limits.PAGE_ROWS:
        raise UserError(
            f"{table.path} has more than {limits.PAGE_ROWS:,} rows, the most that a page can "
            "hold. Write .jsonl instead, or explain a part of the file."
        )

    def labelled(row: Row, example: Example) -> Example:
        labels = columns.labels_of(row)
        return example._replace(label=labels[0]) if len(labels) == 1 else example

    shown = list(cards.explain_as_cards(model, itertools.starmap(labelled, rows), label, against))
    values = {"name": table.path.name, "note": model.calibration.note, "highlight": model.highlight}
    files.write_text(out, render("explanations.html", cards=shown, **values))
    _say_written(model, out, len(shown), sum(not card.abstain for card in shown))


def _say_written(model: Model, out: Path, rows: int, answered: int) -> None:
    print(f"Wrote {rows:,} rows to {out}; {answered / rows:.1%} are answered, the rest abstain.")
    if model.calibration.threshold is None:
        print(model.calibration.note)


def _say_cut(model: Model, texts: int) -> None:
    if texts:
        print(f"Texts cut to this model's {model.preprocessor.max_tokens:,} tokens: {texts:,}.")
