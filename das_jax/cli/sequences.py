"""`das-jax predict` and `das-jax evaluate` on a sequence model."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from das_jax.cli.predict import joined
from das_jax.data import tables, writers
from das_jax.data.columns import find_columns
from das_jax.data.loading import hints_of
from das_jax.inference import folder
from das_jax.seq2seq import pairs
from das_jax.seq2seq.translator import summary
from das_jax.support import files, limits, parallel
from das_jax.support.errors import UserError

Source = tuple[dict[str, Any], str]  # A row's cells, and its text.


def predict(config: ConfigDict, model_path: str, out: Path, top_k: int = 1) -> None:
    """Writes each row or line of the file with the decoded sequence added."""
    if top_k > 1:
        raise UserError("A sequence model decodes one output a text. Leave --top_k out.")
    model, counted = folder.load_translator(model_path), itertools.count()
    known = set(model.source_words)

    def records() -> Iterator[dict[str, Any]]:
        for part in parallel.runs(_sources(config), lambda source: len(source[1])):
            decoded = model.translate([text for _, text in part])
            for (cells, text), found, _ in zip(part, decoded, counted, strict=False):
                words = pairs.tokens_of(text)
                unknown = sum(word not in known for word in words)
                output = " ".join(found.words) if words else ""
                yield joined(cells, {"prediction": output, "unknown_tokens": unknown})

    def header() -> dict[str, Any]:
        theirs = writers.header_of(cells for cells, _ in _sources(config))
        return joined(theirs, {"prediction": "", "unknown_tokens": 0})

    writers.write_records(out, header, records())
    print(f"Wrote {next(counted):,} rows to {out}. A sequence model never abstains.")


def evaluate(config: ConfigDict, model_path: str, out: Path | None = None) -> None:
    """Scores a model on a .src file and those beside it, or on a folder's test files."""
    model = folder.load_translator(model_path)
    scores = model.evaluate(pairs.read_test(config.data.path, config.data.encoding))
    if out:
        files.write_json(out, scores)
    print(f"{scores['rows']:,} pairs: {summary(scores)}.")


def _sources(config: ConfigDict) -> Iterator[Source]:
    path = files.existing(config.data.path)
    read = _lines if path.suffix.lower() in (".src", ".txt") else _rows
    for place, cells, text in read(path, config):
        if len(pairs.tokens_of(text)) > limits.SEQUENCE_TOKENS:
            raise UserError(f"{place} has over {limits.SEQUENCE_TOKENS} tokens. Split it up.")
        yield cells, text


def _lines(path: Path, config: ConfigDict) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Blank ones too, so that the output matches the input line by line."""
    with files.open_text(path, config.data.encoding) as file:
        for number, text in enumerate((line.rstrip("\r\n") for line in file), 1):
            yield f"{path}, line {number}", {"text": text}, text


def _rows(path: Path, config: ConfigDict) -> Iterator[tuple[str, dict[str, Any], str]]:
    table = tables.open_table(path, hints_of(config))
    columns = find_columns(table, need_label=False)
    return ((row.place, row.cells, columns.text_of(row)) for row in table)
