"""What the commands that read one file and write another have in common."""

from collections.abc import Iterable, Iterator

from ml_collections import ConfigDict

from das_jax.classifier.model import Model
from das_jax.data import masks, tables
from das_jax.data.columns import Columns, find_columns
from das_jax.data.examples import Example
from das_jax.data.loading import hints_of
from das_jax.data.rows import Row
from das_jax.inference import folder
from das_jax.support.errors import UserError, listing


def open_inputs(
    config: ConfigDict, model_path: str, need_label: bool = False
) -> tuple[Model, tables.Table, Columns]:
    """Opens the model and the file, and finds the file's columns."""
    model, hints = folder.load(model_path), hints_of(config)
    table = tables.open_table(config.data.path, hints)
    columns = find_columns(table, need_label, trained=model.columns)
    print(f"Reading the text from {listing(columns.texts)}.")
    return model, table, columns


def rows_of(
    model: Model, table: tables.Table, columns: Columns, measured: bool = False
) -> Iterable[Row]:
    """Gives the rows, with their masks where those change the answers or are to be `measured`."""
    own = model.preprocessor.impermissible
    if own.needs_masks and not own.column and not masks.block_file(table.path).is_file():
        raise UserError(f"This model reads each text's mask. Add {masks.block_file(table.path)}.")
    if own.needs_masks or (measured and (not own.column or masks.has_column(table, own.column))):
        return masks.masked_rows(table, columns, own.column, blocks=not own.words)
    return table


def examples_of(
    model: Model, table: tables.Table, columns: Columns
) -> Iterator[tuple[Row, Example]]:
    """Yields each row with its text, mask and place."""
    prefix = str(table.path)
    for row in rows_of(model, table, columns):
        place = row.place.removeprefix(prefix).lstrip(", /\\")
        yield row, Example(columns.text_of(row), None, place, (), row.mask)


def say_cut(model: Model, texts: int) -> None:
    """Says how many texts were cut, if any."""
    if texts:
        print(f"Texts cut to this model's {model.preprocessor.max_tokens:,} tokens: {texts:,}.")
