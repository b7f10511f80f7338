"""Any supported file or folder as a stream of rows, with every value as it was typed."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from das_jax.data.formats import delimited, records, workbooks
from das_jax.data.rows import Hints, Row
from das_jax.support import files
from das_jax.support.errors import UserError

Reader = Callable[[Path, Hints], Iterator[Row]]

READERS: dict[str, Reader] = {
    ".csv": delimited.read_delimited,
    ".tsv": delimited.read_delimited,
    ".xlsx": workbooks.read_workbook,
    ".json": records.read_json,
    ".jsonl": records.read_json,
    ".ndjson": records.read_json,
    ".parquet": records.read_parquet,
    ".txt": records.read_lines,
}


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows that can be read any number of times, with the first few at hand."""

    path: Path
    hints: Hints
    reader: Reader
    sample: list[Row]

    @property
    def columns(self) -> list[str]:
        """The column names of the first rows."""
        return list(dict.fromkeys(name for row in self.sample for name in row.cells))

    def __iter__(self) -> Iterator[Row]:
        return self.reader(self.path, self.hints)


def open_table(path: str | Path, hints: Hints) -> Table:
    """Opens a file or a folder of texts with the reader for its format."""
    path = files.existing(path)
    reader = records.read_label_folders if path.is_dir() else READERS.get(path.suffix.lower())
    if reader is None and records.is_fasttext(path, hints):
        reader = records.read_lines  # fastText's own examples end in .train and .valid.
    if reader is None:
        raise UserError(
            f"{path}: this kind of file cannot be read. Save it as one of {', '.join(READERS)}."
        )
    sample = list(itertools.islice(reader(path, hints), 200))
    if not sample:
        raise UserError(f"{path} has no rows. Give a file with at least one text in it.")
    return Table(path, hints, reader, sample)
