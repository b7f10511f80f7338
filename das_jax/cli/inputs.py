"""What the commands that read one file and write another have in common."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ml_collections import ConfigDict

from das_jax.classifier.model import Model
from das_jax.data import masks, tables
from das_jax.data.columns import Columns, find_columns
from das_jax.data.examples import Example
from das_jax.data.loading import hints_of
from das_jax.data.rows import Row
from das_jax.inference import folder
from das_jax.support.errors import UserError, listing
from das_jax.training import run_folder


def check_out(out: Path, suffixes: Collection[str], *inputs: str) -> None:
    """Refuses an output that has a wrong ending, or would replace an input or a run's file."""
    for source in (Path(name).expanduser() for name in inputs if name):
        inside = source.resolve() in out.resolve().parents
        if out.exists() and source.exists() and (inside or out.samefile(source)):
            raise UserError(f"--out={out} would overwrite the input {source}. Choose another name.")
    if run_folder.belongs_to_run(out) or (out.resolve().parent / folder.MANIFEST).exists():
        raise UserError(f"--out={out} would change a stored run or model. Choose another name.")
    if out.suffix.lower() not in suffixes or out.is_dir():
        raise UserError(f"--out={out} must be a file whose name ends in {' or '.join(suffixes)}.")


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
