"""Files that may be packed: gzipped, or inside a zip archive."""

import contextlib
import dataclasses
import errno
import functools
import gzip
import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from das_jax.support import files, limits
from das_jax.support.errors import UserError

# RuntimeError is a password or an unknown method of compression.
DAMAGE = zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError
_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini")
_UTF8_NAME = 0x800  # A flag of a zip member.


@dataclasses.dataclass(frozen=True)
class File:
    """A file to read. In an archive, its `path` is the archive's and then the member's."""

    path: Path
    member: tuple[zipfile.ZipFile, zipfile.ZipInfo] | None = None

    def __str__(self) -> str:
        return str(self.path)

    @property
    def content(self) -> Path:
        """The path without any .gz, so that its ending is that of the format."""
        return self.path.with_suffix("") if self.path.suffix.lower() == ".gz" else self.path

    @property
    def suffix(self) -> str:
        """The format's ending, in lower case."""
        return self.content.suffix.lower()

    @property
    def on_disk(self) -> Path:
        """The file itself, or the archive that holds it."""
        return Path(self.member[0].filename or "") if self.member else self.path

    @functools.cached_property
    def size(self) -> int:
        """Measures the unpacked bytes, and refuses a file that unpacks to too many."""
        if self.content == self.path:
            return self.member[1].file_size if self.member else self.path.stat().st_size
        size = 0
        # The size that gzip records wraps around at 4 GB, so it is counted.
        with self._packed() as packed, gzip.open(packed) as stream:
            while block := stream.read(1 << 22):
                size += len(block)
                _check_unpacked(self.path, packed.tell(), size)
        return size

    @contextlib.contextmanager
    def open(self, mode: str = "rb") -> Iterator[Any]:
        """Opens the unpacked bytes. `mode` is there so that a `Path` can stand in for a `File`."""
        with self._packed() as packed:
            yield packed if self.content == self.path else gzip.GzipFile(None, mode, fileobj=packed)

    @contextlib.contextmanager
    def _packed(self) -> Iterator[IO[bytes]]:
        plain = not self.member and self.content == self.path
        with (
            contextlib.nullcontext() if plain else _damage_reported(self.on_disk),
            self.member[0].open(self.member[1]) if self.member else self.path.open("rb") as stream,
        ):
            yield stream

    @contextlib.contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Opens the bytes for a reader that jumps about in them, which packed ones cannot do."""
        with self.open() as stream:
            if not self.member and self.content == self.path:
                yield stream
                return
            with tempfile.TemporaryFile() as copy:  # It has no name, so no kill leaves it behind.
                shutil.copyfileobj(stream, copy)
                copy.seek(0)
                yield copy


def is_zip(path: Path) -> bool:
    """Whether a path is named as a zip archive."""
    return path.suffix.lower() == ".zip" and path.is_file()


def listed(path: Path) -> list[File]:
    """Lists the files under a folder or in a zip archive, apart from hidden ones."""
    found = _members(path) if is_zip(path) else [File(x) for x in path.rglob("*") if x.is_file()]

    def hidden(file: File) -> bool:
        parts = file.path.relative_to(path).parts
        return not parts or any(x.startswith((".", "~$")) or x.lower() in _CLUTTER for x in parts)

    return sorted((file for file in found if not hidden(file)), key=lambda file: file.path)


def check_zip(path: Path, archive: zipfile.ZipFile, packed: int) -> None:
    """Refuses an archive that unpacks to too much. zipfile stops at each member's stated size."""
    _check_unpacked(path, packed, sum(member.file_size for member in archive.infolist()))


def _members(path: Path) -> list[File]:
    with _damage_reported(path):
        archive = zipfile.ZipFile(path)
    check_zip(path, archive, path.stat().st_size)
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    # Windows writes names in its own encoding, and a folder's name may be a label.
    raw = {x: x.filename.encode("cp437", "replace") for x in members if ~x.flag_bits & _UTF8_NAME}
    encoding = files.encoding_of(b"\n".join(name for name in raw.values() if not name.isascii()))
    names = (raw[x].decode(encoding, "replace") if x in raw else x.filename for x in members)
    return [
        File(path / name.replace("\\", "/").lstrip("/"), (archive, member))
        for name, member in zip(names, members, strict=True)
    ]


def _check_unpacked(path: Path, packed: int, unpacked: int) -> None:
    most = min(max(limits.UNPACKED_BYTES, limits.PACKING_RATIO * packed), limits.TRAINING_BYTES)
    if unpacked > most:
        raise UserError(
            f"{path} unpacks to more than {most / 1024**2:,.0f} MB, the limit for a packed file "
            "of its size. If it is sound, unpack it, or save it as .csv."
        )


@contextlib.contextmanager
def _damage_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, UnicodeDecodeError, OSError) as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # That is a bad offset.
            raise
        raise UserError(
            f"{path} is damaged, was cut short or has a password. Fetch it again, or unpack it."
        ) from error
