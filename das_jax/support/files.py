"""Reading text in any encoding, and writing so that nothing is left half written."""

import contextlib
import hashlib
import io
import itertools
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, TextIO

import msgspec
import platformdirs

from das_jax.support.errors import UserError, tell


def _number_as_typed(text: str) -> float | Decimal:
    """A float where that is written the same way again. 1.10 needs a Decimal."""
    return float(text) if repr(float(text)) == text else Decimal(text)


JSON_ENCODER = msgspec.json.Encoder(decimal_format="number", enc_hook=str)
JSON_DECODER = json.JSONDecoder(
    parse_float=_number_as_typed, parse_constant=lambda _: None, strict=False
)


def cache_folder(name: str) -> Path:
    """Gives a folder in the user's cache, or under DAS_JAX_CACHE."""
    return Path(os.environ.get("DAS_JAX_CACHE") or platformdirs.user_cache_dir("das_jax")) / name


def trim(folder: Path, most_bytes: int) -> None:
    """Removes a cache's least recently used files, until the rest take at most `most_bytes`."""
    found = {}
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):  # Another process may be trimming too.
            found[path] = path.stat()
    for path in sorted(found, key=lambda x: -max(found[x].st_atime_ns, found[x].st_mtime_ns)):
        most_bytes -= max(found[path].st_size, 4096)
        if most_bytes < 0:
            _remove(path)


def is_private(path: Path) -> bool:
    """Whether only its owner has access to a file or folder. On Windows, nothing counts as such."""
    return not path.stat().st_mode & 0o077


def existing(path: str | Path) -> Path:
    """Expands a path, and refuses one that does not exist."""
    path = Path(path).expanduser()
    if not path.exists():
        raise UserError(
            f"{path} does not exist. Check the path; the current folder is {Path.cwd()}."
        )
    return path


def digest(path: Path) -> str:
    """Computes a file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def encoding_of(sample: bytes) -> str:
    """Detects the encoding of some text."""
    import chardet

    in_use = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(sample, encoding_era=in_use, max_bytes=1 << 21, prefer_superset=True)
    # A guess this weak is UTF-8 with a damaged byte, which must not be read as Arabic or Thai.
    return found["encoding"] if found["encoding"] and found["confidence"] > 0.01 else "utf-8"


@contextlib.contextmanager
def open_text(
    path: Any, encoding: str = "", on_guess: Callable[[str], Any] | None = None
) -> Iterator[TextIO]:
    """Opens a `Path` or an `archives.File` as text, with its line ends untouched.

    If it is found not to be Unicode, `on_guess` gets a sentence that shows how it reads.
    """
    sample = b""
    if not encoding:
        with path.open("rb") as raw:
            for line in itertools.islice(_telling_lines(raw), 500):
                sample += line
                if len(sample) > 1 << 20:
                    break
        encoding = encoding_of(sample)
    if sample and not encoding.lower().startswith("utf"):
        shown = re.search(
            r"(?s)[^\r\n]{0,20}[^\0-\x7f][^\r\n]{0,20}|$", sample.decode(encoding, "replace")
        )
        guess = f"Not UTF-8, so read as {encoding}: {shown and shown[0]!r}."
        if on_guess:
            on_guess(guess)
        else:
            tell(f"{path}: {guess} If that is garbled, save the file as UTF-8.")
    with path.open("rb") as raw, io.TextIOWrapper(raw, encoding, newline="") as file:
        try:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
        except UnicodeError as error:
            at, data = getattr(error, "start", 0), getattr(error, "object", b"")
            near = data[max(at - 30, 0) : at + 10].decode(encoding, "replace")
            raise UserError(
                f"{path} is not {encoding} text throughout: see {near!r}. Save it as UTF-8, or "
                "name its encoding with --encoding."
            ) from error


def _telling_lines(raw: IO[bytes]) -> Iterator[bytes]:
    """Plain ASCII says nothing about the encoding, so only other lines are sampled."""
    while block := raw.read(1 << 16) + raw.readline(1 << 16):
        if not block.isascii() or b"\0" in block:
            lines = io.BytesIO(block)
            yield from (line for line in lines if not line.isascii() or b"\0" in line)


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a draft path for a file or folder, which takes the place of `path` on success."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield draft
        # Or a host that loses power can keep the new name with none of the content.
        for written in filter(Path.is_file, [draft, *draft.glob("*")]):
            with written.open("r+b") as file:
                os.fsync(file)
        if path.is_file() and not is_private(draft):
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        _remove(draft)


def remove_drafts(folder: Path, names: Iterable[str]) -> None:
    """Removes the drafts of these names that a killed process left. None may be in use."""
    for name in names:
        for draft in folder.glob(f".{'[0-9a-f]' * 8}-{name}"):
            _remove(draft)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    path.unlink(missing_ok=True)


def write_text(path: Path, text: str, mode: int = 0o666) -> None:
    """Writes a UTF-8 file atomically."""
    with atomic(path) as draft:
        draft.touch(mode)
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any, mode: int = 0o666) -> None:
    """Writes indented JSON atomically."""
    write_text(path, msgspec.json.format(JSON_ENCODER.encode(value)).decode() + "\n", mode)
