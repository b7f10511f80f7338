"""What preparation works out, kept as memory-mapped arrays under a digest of what decides it."""

import contextlib
import dataclasses
import functools
import hashlib
import importlib.metadata
import json
import shutil
import tempfile
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import filelock
import numpy as np

Entry = dict[str, Any]
# Gives an entry in parts. Arrays of one name are joined end to end; any other value is JSON.
Maker = Callable[[], Iterator[Entry]]

_INDEX = "entry.json"
_PACKAGE = Path(__file__).parent.parent
_LIBRARIES = ("chardet", "python-calamine", "regex", "rjieba")  # Those that decide a file's tokens.


@functools.cache
def code_digest() -> str:
    """Hashes the code that makes entries. A version number would miss a checkout's edits."""
    versions = unicodedata.unidata_version, *map(importlib.metadata.version, _LIBRARIES)
    sources = (path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))
    return hashlib.sha256(b"\0".join([repr(versions).encode(), *sources])).hexdigest()


@dataclasses.dataclass(frozen=True)
class Store:
    """A cache of arrays in a folder, or else in temporary files that go with the process."""

    folder: Path | None = None
    writes: bool = True  # If not, an entry that the folder lacks is made for this process alone.
    key: str = ""

    def under(self, *key: Any) -> "Store":
        """The same store, for entries that also depend on `key`, by its `repr`."""
        digest = hashlib.sha256(ascii((self.key, key)).encode()).hexdigest()
        return dataclasses.replace(self, key=digest)

    def entry(self, name: str, make: Maker) -> Entry:
        """Opens the entry of this name and key, making it first if need be."""
        path = self.folder and self.folder / f"{name}-{self.under(code_digest()).key[:24]}"
        if path and (found := _opened(path)) is not None:
            return found
        if not (path and self.writes):
            return _written(make, lambda _: tempfile.TemporaryFile())[0]
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with filelock.FileLock(path.with_suffix(".lock")):  # Another run may be making it.
            if (found := _opened(path)) is not None:
                return found
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir(mode=0o700)  # Tokens quote the data.
            try:
                found, index = _written(make, lambda array: (path / array).open("w+b"))
            except BaseException:
                shutil.rmtree(path, ignore_errors=True)
                raise
            # Last, so that an entry whose maker was killed does not open.
            (path / _INDEX).write_bytes(b"%d\n%s" % (zlib.crc32(index), index))
        return found


TEMPORARY = Store()


def _written(make: Maker, create: Callable[[str], IO[bytes]]) -> tuple[Entry, bytes]:
    """The entry, and its index: the other values, and each array's type, shape and checksum."""
    files: dict[str, IO[bytes]] = {}
    index: dict[str, Any] = {"values": {}, "arrays": {}}
    with contextlib.ExitStack() as stack:
        for part in make():
            for name, value in part.items():
                if not isinstance(value, np.ndarray):
                    index["values"][name] = value
                    continue
                if name not in files:
                    files[name] = stack.enter_context(create(name))
                    index["arrays"][name] = [value.dtype.str, [0, *value.shape[1:]], 0]
                layout = index["arrays"][name]
                data = np.ascontiguousarray(value, layout[0]).data
                files[name].write(data)
                layout[1][0] += len(value)
                layout[2] = zlib.crc32(data, layout[2])
        arrays = {name: _mapped(file, *index["arrays"][name][:2]) for name, file in files.items()}
    encoded = json.dumps(index, default=lambda number: {"decimal": str(number)}).encode()
    return _decoded(encoded)["values"] | arrays, encoded


def _opened(path: Path) -> Entry | None:
    """None for an entry that is missing, unfinished or damaged."""
    with contextlib.suppress(FileNotFoundError):
        expected, _, encoded = (path / _INDEX).read_bytes().partition(b"\n")
        if expected != b"%d" % zlib.crc32(encoded):
            return None
        index = _decoded(encoded)
        for name, (dtype, shape, checksum) in index["arrays"].items():
            with (path / name).open("rb") as file:
                found = 0
                while block := file.read(1 << 22):
                    found = zlib.crc32(block, found)
                if found != checksum:
                    return None
                index["values"][name] = _mapped(file, dtype, shape)
        return index["values"]
    return None


def _decoded(index: bytes) -> Any:
    return json.loads(index, object_hook=lambda x: Decimal(x["decimal"]) if "decimal" in x else x)


def _mapped(file: IO[bytes], dtype: str, shape: list[int]) -> np.ndarray:
    file.flush()
    if not all(shape):  # An empty file cannot be mapped.
        return np.zeros(shape, dtype)
    return np.asarray(np.memmap(file, np.dtype(dtype), "r", shape=tuple(shape)))
