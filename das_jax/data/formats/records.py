"""JSON: one object a line, an array of them, or the layouts of pandas and Label Studio."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, TextIO

from das_jax.data.account import Account
from das_jax.data.formats import plain_text
from das_jax.data.rows import TEXT_NAMES, Hints, Row, plain
from das_jax.support import files, limits
from das_jax.support.archives import File
from das_jax.support.errors import UserError

_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def read_json(file: File, hints: Hints, account: Account) -> Iterator[Row]:
    """Reads JSON Lines and JSON arrays alike, one record at a time."""
    account.how.append("JSON")
    with plain_text.opened(file, hints, account) as stream:
        values = _json_values(stream, file)
        head = list(itertools.islice(values, 2))
        numbered: Iterator[tuple[int, Any]] = itertools.chain(head, values)
        where, inner = f"{file}, line", _unwrap(head[0][1], hints) if len(head) == 1 else []
        if inner or (
            len(head) == 2 and head[0][0] == head[1][0]
        ):  # Lines would not tell them apart.
            where, numbered = f"{file}, record", enumerate(inner or (x for _, x in numbered), 1)
        for number, value in numbered:
            if not isinstance(value, dict):
                raise UserError(
                    f"{where} {number}: this is not a JSON object. Write each row as "
                    '{"text": "...", "label": "..."}.'
                )
            yield Row(f"{where} {number}", _flattened(value) if "data" in value else value)


def _json_values(stream: TextIO, file: File) -> Iterator[tuple[int, Any]]:
    buffer, position, line, open_arrays = "", 0, 1, 0
    while True:
        between = _BETWEEN_RECORDS.match(buffer, position)[0]  # type: ignore[index]
        position += len(between)
        if between == "\n":
            line += 1
        else:
            line += between.count("\n")
            open_arrays += between.count("[") - between.count("]")
        try:
            value, end = files.JSON_DECODER.raw_decode(buffer, position)
            if _SURROGATE_ESCAPE.search(buffer, position, end):
                value = _without_half_characters(value)
        except (ValueError, ArithmeticError, RecursionError) as error:
            waiting = len(buffer) - position
            if waiting < limits.RECORD_CHARACTERS and (more := stream.read(max(1 << 20, waiting))):
                buffer, position = buffer[position:] + more, 0
                continue
            if waiting:
                raise _invalid(f"{file}, line {line}", error, waiting) from error
            if open_arrays > 0:
                raise UserError(
                    f"{file}, line {line}: the file ends before its array is closed, so it was cut "
                    "short. Export it again."
                ) from error
            return
        yield line, value
        line += buffer.count("\n", position, end)
        position = end


def _invalid(place: str, error: Exception, characters: int) -> UserError:
    fault = f"is not valid JSON ({getattr(error, 'msg', 'too deep, or a number too long')})"
    if characters >= limits.RECORD_CHARACTERS:
        fault += f", or has more than {limits.RECORD_CHARACTERS:,} characters"
    return UserError(
        f"{place}: the record that starts here {fault}. Mend or remove it, or export the file "
        "again if it was cut short."
    )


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
    if isinstance(document.get("data"), dict) and "annotations" in document:
        return []
    names, rows = _listed(document.get("columns")), _listed(document.get("data"))
    if rows and all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(lists) == 1:
        return lists[0]
    columns = [dict(enumerate(v)) if isinstance(v, list) else v for v in values]
    if columns and all(isinstance(c, dict) and c.keys() == columns[0].keys() for c in columns):
        return [dict(zip(document, (c[key] for c in columns), strict=True)) for key in columns[0]]
    return []


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """Adds a Label Studio task's fields and its chosen labels as columns."""
    work = record.get("annotations", record.get("completions", []))
    if not isinstance(record.get("data"), dict) or not isinstance(work, list):
        return record
    done = (x for x in work if isinstance(x, dict) and not x.get("was_cancelled"))
    results = (x for each in done for x in _listed(each.get("result")) if isinstance(x, dict))
    values = (x["value"] for x in results if isinstance(x.get("value"), dict))
    chosen = list(dict.fromkeys(str(x) for value in values for x in _listed(value.get("choices"))))
    cells = record | {name: x for name, x in record["data"].items() if name not in record}
    # The annotators' choice replaces any label that was imported with the task.
    return cells | {"label": chosen[0] if len(chosen) == 1 else chosen or None} if work else cells


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
