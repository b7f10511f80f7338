"""What the readers of text files share."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import TextIO

from das_jax.data.account import Account
from das_jax.data.rows import Hints
from das_jax.support import files, limits
from das_jax.support.archives import File
from das_jax.support.errors import UserError

_HEAD_LINES, _HEAD_CHARACTERS = 1000, 4 << 20
_BLANK = ' \t\r\n,;|"'  # A row of these alone is empty.


@contextlib.contextmanager
def opened(file: File, hints: Hints, account: Account) -> Iterator[TextIO]:
    """Opens a file as text, and records its encoding."""

    def remark(guess: str) -> None:
        account.remarks.append(f"{guess} If that is garbled, name the encoding with --encoding.")

    with files.open_text(file, hints.encoding, remark) as stream:
        account.how.append(stream.encoding.lower().removesuffix("-sig"))
        yield stream


def with_head(stream: TextIO, file: File) -> tuple[list[str], Iterator[str]]:
    """Gives the first lines, and all lines."""
    lines, head, size, filled = _lines(stream, file), [], 0, 0
    for line in lines:
        head.append(line)
        size, filled = size + len(line), filled + bool(line.strip(_BLANK))
        if filled >= _HEAD_LINES or size >= _HEAD_CHARACTERS:
            break
    return head, itertools.chain(head, lines)


def _lines(stream: TextIO, file: File) -> Iterator[str]:
    most = limits.RECORD_CHARACTERS
    while line := stream.readline(most):
        if len(line) == most:
            raise UserError(f"{file} has a line of over {most:,} characters. Give one text a row.")
        yield line
