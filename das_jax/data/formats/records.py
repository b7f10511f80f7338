"""Formats whose rows name their own fields: JSON, Parquet, fastText lines, label folders."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from das_jax.data.formats import delimited
from das_jax.data.rows import LABEL_NAMES, TEXT_NAMES, Hints, Row, plain
from das_jax.support import files, limits
from das_jax.support.errors import UserError

_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)[ \t]*")


def read_json(path: Path, hints: Hints) -> Iterator[Row]:
    """Reads JSON Lines and JSON arrays alike, one record at a time."""
    with files.open_text(path, hints.encoding) as file:
        values = _json_values(file, path)
        head = list(itertools.islice(values, 2))
        wrapped = _unwrap(head[0][1], hints) if len(head) == 1 else []
        numbered = ((f"line {line}", value) for line, value in itertools.chain(head, values))
        if wrapped:
            numbered = ((f"record {n}", value) for n, value in enumerate(wrapped, 1))
        for place, value in numbered:
            if not isinstance(value, dict):
                raise UserError(
                    f"{path}, {place}: this is not a JSON object. Write each row as "
                    '{"text": "...", "label": "..."}.'
                )
            yield Row(f"{path}, {place}", value)


def _json_values(file: TextIO, path: Path) -> Iterator[tuple[int, Any]]:
    buffer, position, line = "", 0, 1
    while True:
        start = _BETWEEN_RECORDS.match(buffer, position).end()  # type: ignore[union-attr]
        try:
            value, end = files.JSON_DECODER.raw_decode(buffer, start)
        except (json.JSONDecodeError, RecursionError) as error:
            waiting = len(buffer) - start
            more = file.read(max(1 << 20, waiting)) if waiting < limits.RECORD_CHARACTERS else ""
            if more:
                buffer, position = buffer[position:] + more, 0
                continue
            if not waiting:
                return
            line += buffer.count("\n", position, start)
            fault = f"is not valid JSON ({getattr(error, 'msg', 'nested too deeply')})"
            if waiting >= limits.RECORD_CHARACTERS:
                fault += f", or has more than {limits.RECORD_CHARACTERS:,} characters"
            raise UserError(
                f"{path}, line {line}: the record that starts here {fault}. Mend or remove it."
            ) from error
        if _SURROGATE_ESCAPE.search(buffer, start, end):
            value = _without_half_characters(value)
        yield line + buffer.count("\n", position, start), value
        line += buffer.count("\n", position, end)
        position = end


def _without_half_characters(value: Any) -> Any:
    """Exports that cut a text inside an emoji leave half of it, which no file can hold."""
    if isinstance(value, str):
        return re.sub("[\ud800-\udfff]", "\ufffd", value)
    if isinstance(value, dict):
        return dict(map(_without_half_characters, map(list, value.items())))
    return list(map(_without_half_characters, value)) if isinstance(value, list) else value


def _unwrap(document: Any, hints: Hints) -> list[Any]:
    """The rows of {"data": [...]}, or of the columns that pandas writes by default."""
    if not isinstance(document, dict):
        return []
    values = list(document.values())
    text_names = {*TEXT_NAMES, *map(plain, hints.text_columns)}
    if any(plain(name) in text_names and isinstance(v, str) for name, v in document.items()):
        return []
    lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(lists) == 1:
        return lists[0]
    columns = [dict(enumerate(v)) if isinstance(v, list) else v for v in values]
    if columns and all(isinstance(c, dict) and c.keys() == columns[0].keys() for c in columns):
        return [dict(zip(document, (c[key] for c in columns), strict=True)) for key in columns[0]]
    return []


def read_parquet(path: Path, hints: Hints) -> Iterator[Row]:
    """Reads a Parquet file, a batch of rows at a time."""
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
            for number, cells in enumerate(rows, 1):
                yield Row(f"{path}, row {number}", cells)
    except pyarrow.ArrowException as error:
        raise UserError(f"{path} is damaged or is not Parquet. Export it again.") from error


def is_fasttext(path: Path, hints: Hints) -> bool:
    """Whether the file starts with fastText's `__label__` lines."""
    with path.open("rb") as file:
        return b"__label__" in file.read(1 << 16).replace(b"\0", b"")


def read_lines(path: Path, hints: Hints) -> Iterator[Row]:
    """A .txt file: fastText's lines, a table as Excel saves it as text, or one text a line."""
    fasttext = is_fasttext(path, hints)
    with files.open_text(path, hints.encoding) as file:
        lines = ((n, line.rstrip("\r\n")) for n, line in enumerate(file, 1) if line.strip())
        head = list(itertools.islice(lines, 20))
        names = {plain(cell) for _, line in head[:5] for cell in re.split("[\t,;]", line)}
        known = {*TEXT_NAMES, *LABEL_NAMES, *map(plain, hints.text_columns)}
        tabbed = sum("\t" in line for _, line in head) > 0.8 * len(head)
        headed = len(names & known) > 1 or any(plain(line) in known for _, line in head[:1])
        if not fasttext and (tabbed or headed):
            yield from delimited.read_delimited(path, hints)
            return
        for number, line in itertools.chain(head, lines):
            cells: dict[str, Any] = {"text": line}
            if fasttext:
                labels = _FASTTEXT_LABEL.findall(line)
                cells["text"] = _FASTTEXT_LABEL.sub("", line).strip()
                cells["label"] = labels[0] if len(labels) == 1 else labels or None
            yield Row(f"{path}, line {number}", cells)


def read_label_folders(path: Path, hints: Hints) -> Iterator[Row]:
    """One text a file; the subfolder that holds it is its label."""
    for file in sorted(path.rglob("*")):
        parts = file.relative_to(path).parts
        hidden = any(part.startswith((".", "__MACOSX")) for part in parts)
        if hidden or file.is_dir() or file.name.lower() in ("thumbs.db", "desktop.ini"):
            continue
        if file.suffix.lower() in (".txt", ".text", ".md", ".eml", "") or file.suffix[1:].isdigit():
            with files.open_text(file, hints.encoding) as stream:
                text = stream.read(limits.TEXT_CHARACTERS + 1)
            label = parts[0] if len(parts) > 1 else None
            yield Row(str(file), {"file": "/".join(parts), "text": text, "label": label})
        else:
            raise UserError(
                f"{file} is not a plain text file. A data folder holds files named train, valid "
                "and test, or one subfolder of .txt files for each label. Name one file instead."
            )
