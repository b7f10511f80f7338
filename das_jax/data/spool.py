"""Examples as an entry of the store, so that a file of any size is read once and not held."""

import collections
import itertools
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from das_jax.data.examples import Example, Examples, Label, text_keys
from das_jax.data.rows import MaskedText, Spans
from das_jax.support import parallel
from das_jax.support.store import Entry

# As bytes, since a Python string or a file's name may hold what is no Unicode.
_DECODER = msgspec.msgpack.Decoder(tuple[bytes, bytes, Spans, Spans | None])
_LENIENT = "surrogatepass"


def written(examples: Iterable[Example], keyed: bool = True) -> Iterator[Entry]:
    """The parts of the entry. Only examples that are `keyed` can be split, or tell their copies."""
    # With its spelling, as 1 equals 1.0.
    codes: dict[tuple[str, Label], int] = collections.defaultdict(itertools.count().__next__)
    waiting: collections.deque[Entry] = collections.deque()

    def texts() -> Iterator[list[str]]:
        end = 0
        for run in itertools.chain([[]], parallel.runs(examples, lambda e: len(e.text))):
            records = list(map(_record, run))
            ends = end + np.cumsum(list(map(len, records)), dtype=np.int64)
            end = ends[-1] if run else end
            part = {"records": np.frombuffer(b"".join(records), np.uint8), "ends": ends}
            part["codes"] = np.array([codes[str(e.label), e.label] for e in run], np.int32)
            part["masked"] = np.array([isinstance(e.text, MaskedText) for e in run], bool)
            waiting.append(part)
            yield [example.text for example in run if keyed]

    for keys in parallel.in_processes(text_keys, texts()) if keyed else map(text_keys, texts()):
        yield waiting.popleft() | {"keys": keys}
    yield {"names": [label for _, label in codes]}


def opened(entry: Entry) -> Examples:
    """Two spellings of a label stay apart until the examples are `respelled`."""
    records, ends = entry["records"].data, entry["ends"].data

    def read(row: int) -> tuple[str, str, Spans]:
        start = ends[row - 1] if row else 0
        encoded, place, rationale, spans = _DECODER.decode(records[start : ends[row]])
        text = encoded.decode(errors=_LENIENT)
        return (
            text if spans is None else MaskedText(text, spans),
            place.decode(errors=_LENIENT),
            rationale,
        )

    rows = np.arange(len(ends))
    return Examples(
        read, lambda: entry["keys"], rows, entry["masked"], entry["codes"], entry["names"]
    )


def _record(example: Example) -> bytes:
    text, _, place, rationale = example
    spans = text.spans if isinstance(text, MaskedText) else None
    return msgspec.msgpack.encode(
        (text.encode(errors=_LENIENT), place.encode(errors=_LENIENT), rationale, spans)
    )
