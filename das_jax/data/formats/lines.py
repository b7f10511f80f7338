"""Plain text: fastText's lines, a table, one text a line, or one text a file."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from das_jax.data.account import Account
from das_jax.data.formats import delimited, dialects, plain_text
from das_jax.data.rows import Hints, Row
from das_jax.support import files, limits
from das_jax.support.archives import File

# Some files put a comma between their labels.
_LABEL = re.compile(r"(?<![^\s,])__label__(\S+?)(?:,\s*(?=__label__)|(?!\S)[ \t]*)")
_LABEL_TO_TAB = re.compile(r"(?<!\S)__label__((?:(?!__label__)[^\t]){1,80})\t")


def is_fasttext(file: File) -> bool:
    """Whether the file starts with fastText's `__label__` lines."""
    with file.open() as stream:
        return b"__label__" in stream.read(1 << 16).replace(b"\0", b"")


def read_lines(file: File, hints: Hints, account: Account) -> Iterator[Row]:
    """Reads a .txt file as whichever kind its first lines show."""
    with plain_text.opened(file, hints, account) as stream:
        head, lines = plain_text.with_head(stream, file)
        filled = [line for line in head if line.strip()]
        labelled = [line for line in filled if _LABEL.search(line)]
        fasttext = 2 * len(labelled) >= len(filled) > 0
        if not fasttext:
            dialect, fit = dialects.choose(head, hints)
            plainly = fit.names or fit.labelled or dialect.separator in ("\t", dialects.ONE_COLUMN)
            if hints.separator or hints.header not in ("", "none") or (fit.plausible and plainly):
                yield from delimited.table(head, lines, dialect, hints, account)
                return
        account.how.append("fastText's lines" if fasttext else "one text a line")
        # Where a tab ends every label, a label may have spaces.
        label = _LABEL_TO_TAB if all(map(_LABEL_TO_TAB.match, labelled)) else _LABEL
        for number, line in enumerate(lines, 1):
            place, cells = f"{file}, line {number}", dict[str, Any](text=line.rstrip("\r\n"))
            if not line.strip():
                account.skip("empty", place)
                continue
            if fasttext:
                own = label if label.match(line) else _LABEL
                labels = own.findall(line)
                cells["text"] = own.sub("", line).strip()
                cells["label"] = labels[0] if len(labels) == 1 else labels or None
            yield Row(place, cells)


@dataclasses.dataclass(frozen=True)
class TextFolder:
    """Files that are one text each; the subfolder that holds one is its label."""

    path: Path
    files: tuple[File, ...]

    def __str__(self) -> str:
        return str(self.path)


def is_one_text(file: File) -> bool:
    """Whether a file in a folder of texts is named as plain text."""
    return file.suffix in (".txt", ".text", ".md", ".eml", "") or file.suffix[1:].isdigit()


def read_text_folder(folder: TextFolder, hints: Hints, account: Account) -> Iterator[Row]:
    """Reads one row from each file."""
    account.how.append("one text a file")
    for file in folder.files:
        if not is_one_text(file):
            account.skip("no plain text file", str(file))
            continue

        def note(guess: str, file: File = file) -> None:
            account.note("Files that are not UTF-8 (see --encoding)", f"{file}: {guess}")

        with files.open_text(file, hints.encoding, note) as stream:
            text = stream.read(limits.TEXT_CHARACTERS + 1)
        parts = file.path.relative_to(folder.path).parts
        label = parts[0] if len(parts) > 1 else None
        yield Row(str(file), {"file": "/".join(parts), "text": text, "label": label})
