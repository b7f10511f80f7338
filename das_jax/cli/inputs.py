"""What the commands that read one file and write another have in common."""

import dataclasses
import os
from collections.abc import Iterable, Iterator

from ml_collections import ConfigDict

from das_jax.classifier.model import Model
from das_jax.data import label_styles, loading, masks, tables
from das_jax.data.columns import Columns, find_columns
from das_jax.data.examples import Dropped, Example, Text, label_key
from das_jax.data.label_cells import LabelStyle
from das_jax.data.rows import Row
from das_jax.inference import folder
from das_jax.support.errors import UserError, listing


def open_inputs(
    config: ConfigDict, model_path: str, need_label: bool = False
) -> tuple[Model, tables.Table, Columns]:
    """Opens the model, and all --data as one table with the first file's columns."""
    model = folder.load(model_path)
    trained = model.columns.names if model.columns else ()
    # A model that knows its labels by number is scored against numbers.
    by_name = not all(label_key(label).isdigit() for label in model.labels.names)
    hints = loading.hints_of(config)._replace(trained=trained, label_names=by_name)
    found, notes = loading.find_files(config, need_label)
    if "all" not in found:
        files = listing(group[0].path.name for group in found.values())
        raise UserError(f"{config.data.path} holds several splits. Name one file, of {files}.")
    first, *more = (tables.open_table(source, hints) for source in found["all"])
    remembered = model.columns or Columns((), None)
    # A model from Python has read no file.
    learned = (
        remembered.style
        if model.columns
        else LabelStyle(model.several, none_applies=not model.rule.at_least_one)
    )
    named = LabelStyle(whole=tuple(map(str, model.labels.names)))
    columns = find_columns(first, need_label, dataclasses.replace(remembered, style=named))
    cells = map(columns.label_cell, first if columns.label else ())
    style = label_styles.for_model(learned, model.labels.names, loading.asked_of(config), cells)
    columns = dataclasses.replace(columns, style=style)
    more = [_with_columns(table, columns, need_label) for table in more]
    print(f"Reading the text from {listing(columns.texts)}.", *notes, sep="\n")
    if need_label:
        print(f"Reading the label from {listing(columns.indicators or [columns.label])}.")
    if need_label and style.blank_is_none:
        print("A blank label means that none applies. To skip such rows, add --empty_labels=drop.")
    return model, dataclasses.replace(first, more=tuple(more)), columns


def _with_columns(table: tables.Table, columns: Columns, need_label: bool) -> tables.Table:
    own = find_columns(table, need_label, columns)
    if len(own.texts) != len(columns.texts):
        raise UserError(f"{table.path} has no columns {listing(columns.texts)}. Give it alone.")
    return table.renamed(dict(zip(own.names, columns.names, strict=False)))


def say_account(table: tables.Table, dropped: Dropped | None = None) -> None:
    """Says how each file was read, and what became of its rows."""
    for account in (part.finished[0] for part in table.parts):
        starts = tuple(account.name + mark for mark in (", ", os.sep))
        own = {
            why: [x for x in rows if x.startswith(starts)] for why, rows in (dropped or {}).items()
        }
        print(*account.lines({why: rows for why, rows in own.items() if rows}), sep="\n")


def rows_of(
    model: Model, table: tables.Table, columns: Columns, measured: bool = False
) -> Iterable[Row]:
    """Gives the rows, with their masks where those change the answers or are to be `measured`."""
    own = model.preprocessor.impermissible
    for path in (masks.block_file(part.path) for part in table.parts):
        if own.needs_masks and not own.column and not path.is_file():
            raise UserError(f"This model reads each text's mask. Add {path}.")
    if own.needs_masks or (measured and (not own.column or masks.has_column(table, own.column))):
        return masks.masked_rows(table, columns, own.column, blocks=not own.words)
    return table


def texts_of(model: Model, table: tables.Table, columns: Columns) -> Iterator[tuple[Row, Text]]:
    """Yields each row with its text and any mask, and then says how the rows were read."""
    for row in rows_of(model, table, columns):
        text = columns.text_of(row)
        yield row, text if row.mask is None else Example(text, mask=row.mask)
    say_account(table)


def examples_of(
    model: Model, table: tables.Table, columns: Columns
) -> Iterator[tuple[Row, Example]]:
    """As `texts_of`, with each text's place too."""
    prefix = "" if table.more else str(table.path)
    for row, text in texts_of(model, table, columns):
        place = row.place.removeprefix(prefix).lstrip(", /\\" if prefix else "")
        yield row, Example.of(text)._replace(place=place)


def say_cut(model: Model, texts: int) -> None:
    """Says how many texts were cut, if any."""
    if texts:
        print(f"Texts cut to this model's {model.preprocessor.max_tokens:,} tokens: {texts:,}.")
