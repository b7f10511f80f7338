"""Sentence vectors that stay on disk, so that no draw encodes a text again."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np

from das_jax.pretrained.sentences import SentenceEncoder


@contextlib.contextmanager
def kept_in(folder: Path) -> Iterator[None]:
    """Gives every encoder of one size the same memory, from a file and back to it."""
    memories: dict[Path, dict[bytes, np.ndarray]] = {}

    def remembering(encoder: SentenceEncoder, on: bool = True) -> SentenceEncoder:
        path = folder / f"{len(encoder.word_pieces)}-{encoder.shape['layers']}.npz"
        if path not in memories and path.exists():
            with np.load(path) as stored:
                keys = map(bytes.fromhex, stored["keys"].tobytes().decode().split(","))
                memories[path] = dict(zip(keys, stored["vectors"], strict=True))
        return dataclasses.replace(encoder, memory=memories.setdefault(path, {}))

    with mock.patch.object(SentenceEncoder, "remembering", remembering):
        yield
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path, memory in memories.items():
        joined = np.frombuffer(",".join(key.hex() for key in memory).encode(), np.uint8)
        np.savez(path, keys=joined, vectors=np.array([*memory.values()]))
