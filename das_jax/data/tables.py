"""Any supported file or folder as a stream of rows, with every value as it was typed."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from das_jax.data.account import Account
from das_jax.data.formats import delimited, lines, parquet, records, workbooks
from das_jax.data.formats.lines import TextFolder
from das_jax.data.rows import Hints, Row
from das_jax.support import files
from das_jax.support.archives import File
from das_jax.support.errors import UserError

Reader = Callable[[File, Hints, Account], Iterator[Row]]
Source = File | TextFolder

READERS: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), delimited.read_delimited),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), workbooks.read_workbook),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), records.read_json),
    ".parquet": parquet.read_parquet,
    ".txt": lines.read_lines,
}
# Published text files often have these endings, or none.
_TEXT_ENDINGS = ("", ".train", ".valid", ".dev", ".test", ".data", ".dat", ".text")
_SAMPLE_ROWS = 200


def reader_of(file: File) -> Reader | None:
    """Chooses the reader by the file's ending."""
    return READERS.get(".txt" if file.suffix in _TEXT_ENDINGS else file.suffix)


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows that can be read any number of times, with the first few at hand."""

    source: Source
    hints: Hints
    read: Callable[[Account], Iterator[Row]]
    sample: list[Row]
    more: tuple["Table", ...] = ()  # Further files, whose rows follow.
    finished: list[Account] = dataclasses.field(default_factory=list)  # By the last whole pass.

    @property
    def path(self) -> Path:
        """The path of the first file."""
        return self.source.path

    @property
    def columns(self) -> list[str]:
        """The column names of the first rows."""
        return list(dict.fromkeys(name for row in self.sample for name in row.cells))

    @property
    def is_review(self) -> bool:
        """Whether `review` picked most of the first rows."""
        return 2 * sum(row.is_reviewed for row in self.sample) > len(self.sample)

    @property
    def parts(self) -> list["Table"]:
        """One table for each file."""
        return [dataclasses.replace(self, more=()), *self.more]

    @property
    def size(self) -> int:
        """The unpacked bytes of all files."""
        return sum(file.size for part in self.parts for file in files_of(part.source))

    def renamed(self, names: Mapping[str, str]) -> "Table":
        """Swaps columns' names: each key's with its value's."""
        swaps = {new: old for old, new in names.items()} | dict(names)

        def read(account: Account) -> Iterator[Row]:
            for row in self.read(account):
                yield row._replace(cells={swaps.get(k, k): v for k, v in row.cells.items()})

        same = all(old == new for old, new in names.items())
        return self if same else _sampled(self.source, self.hints, read)

    def __iter__(self) -> Iterator[Row]:
        account, rows = Account(str(self.source)), 0
        for row in self.read(account):
            rows += 1
            yield row
        account.rows, self.finished[:] = rows, [account]
        for table in self.more:
            yield from table


def files_of(source: Source) -> tuple[File, ...]:
    """Lists the files that a source is made of."""
    return source.files if isinstance(source, TextFolder) else (source,)


def open_table(source: Source | str | Path, hints: Hints) -> Table:
    """Opens a file or a folder of texts with the reader for its format."""
    if isinstance(source, TextFolder):
        return _sampled(source, hints, lambda x: lines.read_text_folder(source, hints, x))
    file = source if isinstance(source, File) else File(files.existing(source))
    reader = reader_of(file)
    if reader is None and (hints.separator or lines.is_fasttext(file)):
        reader = lines.read_lines
    if reader is None:
        raise UserError(
            f"{file}: this kind of file cannot be read. Save it as one of {', '.join(READERS)}, "
            "or unpack it. If it is a table as text, name its --separator."
        )
    if not file.size:  # Measuring it also refuses one that unpacks to too much.
        raise UserError(f"{file} has no rows. Give a file with at least one text in it.")
    return _sampled(file, hints, lambda account: reader(file, hints, account))


def _sampled(source: Source, hints: Hints, read: Callable[[Account], Iterator[Row]]) -> Table:
    sample = list(itertools.islice(read(Account(str(source))), _SAMPLE_ROWS))
    if not sample:
        raise UserError(f"{source} has no rows. Give a file with at least one text in it.")
    return Table(source, hints, read, sample)
