"""Word lists that people edit: keywords in a spreadsheet, plain lists, jieba's dictionary."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from das_jax.data import tables, writers
from das_jax.data.columns import cell
from das_jax.data.examples import label_key
from das_jax.data.rows import Hints, is_blank, plain
from das_jax.keywords import Keyword
from das_jax.support import files
from das_jax.support.errors import UserError, did_you_mean, listing

_DICTIONARY_LINE = re.compile(r"(.+?)(?:\s+(\d+))?(?:\s+[a-z]+)?")  # Word, frequency, tag.
# In quotes, as a spreadsheet saves a cell with a comma, or up to a separator. 1,000 is one entry.
_ENTRY = re.compile(r'\s*"((?:[^"]|"")*)"|((?:[^\t,;；，、]|(?<=\d),(?=\d{3}\b))+)')


def write_keywords(path: Path, keywords: Sequence[Keyword]) -> None:
    """Writes keywords as a spreadsheet with `label`, `keyword` and `score`."""
    names = "label", "keyword", "score"
    records = [
        dict(zip(names, (k.label, k.word, round(k.score, 4)), strict=True)) for k in keywords
    ]
    writers.write_records(path, lambda: dict.fromkeys(names) | writers.header_of(records), records)


def read_keywords(path: str, labels: Sequence[Any]) -> list[Keyword]:
    """Reads `keyword` and, if given, `label`; a .txt file may hold just one keyword a line."""
    table = tables.open_table(path, Hints(text_columns=("keyword",)))
    column = next((name for name in table.columns if plain(name) in ("keyword", "text")), None)
    if column is None:
        raise UserError(
            f"{path} has no column 'keyword'; its columns are {listing(table.columns)}. Keep the "
            "header that `das-jax keywords` writes."
        )
    by_key = {label_key(label): label for label in labels}
    exact, keywords = {str(label): label for label in labels}, []
    for row in table:
        word, label = cell(row, column), cell(row, "label")
        if row.fault:
            raise UserError(f"{row.place} has {row.fault}. Write one keyword a row.")
        if is_blank(word):
            continue
        key = None if is_blank(label) else label_key(writers.unguarded(str(label)))
        if key is not None and key not in by_key:
            raise UserError(
                f"{row.place}: the training data has no label {str(label)!r}"
                f"{did_you_mean(key, by_key)}. Correct it, or leave it empty for all labels."
            )
        keywords.append(
            Keyword(
                writers.unguarded(str(word)), exact.get(str(label), by_key[key]) if key else None
            )
        )
    return keywords


def read_word_lines(path: str) -> list[tuple[str, ...]]:
    """Reads a list with one word or phrase a line, or several between commas or tabs."""
    with files.open_text(files.existing(path)) as file:
        split = (
            ((quoted.replace('""', '"') or bare).strip() for quoted, bare in _ENTRY.findall(line))
            for line in file
        )
        lines = (tuple(filter(None, entries)) for entries in split)
        found = list(dict.fromkeys(filter(None, lines)))
    if not found:
        raise UserError(f"{path} lists no word. Write one word or phrase a line.")
    return found


def read_words(path: str) -> tuple[str, ...]:
    """Reads the distinct entries of a word list."""
    return tuple(dict.fromkeys(word for line in read_word_lines(path) for word in line))


def read_dictionary(path: str) -> list[tuple[str, int | None]]:
    """Reads a jieba user dictionary: words, each with a frequency or None."""
    with files.open_text(files.existing(path)) as lines:
        matches = [_DICTIONARY_LINE.fullmatch(line.strip()) for line in lines]
    return [(m[1], min(int(m[2]), 2**31) if m[2] else None) for m in matches if m]
