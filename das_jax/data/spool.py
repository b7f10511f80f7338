"""Examples as an entry of the store, so that a file of any size is read once and not held."""

import collections
import itertools
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from das_jax.data.examples import Example, Examples, Label, characters, text_keys
from das_jax.data.rows import Spans
from das_jax.support import parallel
from das_jax.support.store import Entry

# As bytes, since a Python string or a file's name may hold what is no Unicode.
_DECODER = msgspec.msgpack.Decoder(tuple[bytes, bytes, Spans, Spans | None])
_LENIENT = "surrogatepass"


def written(examples: Iterable[Example]) -> Iterator[Entry]:
    """Encodes examples as the parts of a store entry."""
    # With its spelling, as 1 equals 1.0.
    codes: dict[tuple[str, Label], int] = collections.defaultdict(itertools.count().__next__)
    waiting: collections.deque[Entry] = collections.deque()

    def texts() -> Iterator[list[str]]:
        end = 0
        for run in parallel.runs(examples, characters):
            records = list(map(_record, run))
            ends = end + np.cumsum(list(map(len, records)), dtype=np.int64)
            end = ends[-1] if run else end
            part = {"records": np.frombuffer(b"".join(records), np.uint8), "ends": ends}
            part["codes"] = np.array([codes[str(e.label), e.label] for e in run], np.int32)
            part["masked"] = np.array([e.mask is not None for e in run], bool)
            waiting.append(part)
            yield [example.text for example in run]

    for keys in parallel.in_processes(text_keys, texts()):
        yield waiting.popleft() | {"keys": keys}
    yield {"names": [label for _, label in codes]}


def opened(entry: Entry) -> Examples:
    """Reads a `written` entry lazily. Spellings of one label stay apart until respelled."""
    records, ends = entry["records"].data, entry["ends"].data

    def read(row: int) -> tuple[str, str, Spans, Spans | None]:
        start = ends[row - 1] if row else 0
        text, place, rationale, mask = _DECODER.decode(records[start : ends[row]])
        return text.decode(errors=_LENIENT), place.decode(errors=_LENIENT), rationale, mask

    rows = np.arange(len(ends))
    names = [tuple(name) if isinstance(name, list) else name for name in entry["names"]]
    return Examples(read, lambda: entry["keys"], rows, entry["masked"], entry["codes"], names)


def _record(example: Example) -> bytes:
    strings = (string.encode(errors=_LENIENT) for string in (example.text, example.place))
    return msgspec.msgpack.encode((*strings, example.rationale, example.mask))
