"""Pairs of token sequences with their alignments: generated, or in .src, .trg and .align files."""

import dataclasses
import functools
import hashlib
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from das_jax.data import published
from das_jax.data.layout import SPLIT_NAMES, check_size, files_in
from das_jax.support import files, limits
from das_jax.support.errors import UserError

_HELD_OUT = 1000  # Generated pairs for validation, and as many for the test.

# For a sequence of this length, the input that each output repeats.
ORDERS: dict[str, Callable[[int], Sequence[int]]] = {
    "flip": lambda length: [place ^ 1 for place in range(length)],
    "copy": range,
    "reverse": lambda length: range(length)[::-1],
}


class Pair(NamedTuple):
    """A source and a target sequence, with their alignment."""

    source: tuple[str, ...]
    target: tuple[str, ...]
    links: tuple[tuple[int, int], ...]  # The places of a source token and its target token.


@dataclasses.dataclass(frozen=True)
class Pairs:
    """The three splits of a sequence task."""

    name: str
    train: list[Pair]
    valid: list[Pair]
    test: list[Pair]
    generated: bool = False

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of the splits, which a run records."""
        return hashlib.sha256(repr((self.train, self.valid, self.test)).encode()).hexdigest()


def load_pairs(config: ConfigDict) -> Pairs:
    """Generates, downloads or reads the pairs that the config names."""
    source = config.data.source
    if config.data.more_paths:
        raise UserError("A sequence task reads one folder. Give --data once.")
    if config.data.path:
        path = files.existing(config.data.path)
        name, paths = config.data.path, sorted(path.iterdir()) if path.is_dir() else []
    elif source in ORDERS:
        return generate(source, config.sequences, config.seed)
    else:
        name, paths = published.SOURCES[source].title, published.download(source)
    _check_size(name, paths)
    by_split = (_of_split(name, paths, split) for split in SPLIT_NAMES)
    train, valid, test = (_read(own, config.data.encoding) for own in by_split)
    if config.deception.weight and not any(pair.links for pair in train):
        raise UserError(f"The penalty needs alignments, and {name} has none. Add .align files.")
    return Pairs(name, train, valid, test)


def generate(task: str, size: ConfigDict, seed: int) -> Pairs:
    """Sequences of random tokens and lengths. None stands twice."""
    rng, held_out = np.random.default_rng(seed), min(_HELD_OUT, size.examples // 10)
    step, words = 2 if task == "flip" else 1, np.array([f"t{n}" for n in range(size.types)], object)
    lengths = rng.choice(range(2, size.length + 1, step), size.examples + 2 * held_out)
    drawn = np.split(words[rng.integers(size.types, size=lengths.sum())], np.cumsum(lengths)[:-1])
    sources = list(dict.fromkeys(map(tuple, drawn)))
    if len(sources) < 4 * held_out:
        raise UserError("Too few sequences differ. Raise sequences.types or sequences.length.")
    links = {n: tuple(zip(ORDERS[task](n), range(n), strict=True)) for n in set(lengths.tolist())}
    pairs = [Pair(s, tuple(s[i] for i, _ in links[len(s)]), links[len(s)]) for s in sources]
    valid, test, train = pairs[:held_out], pairs[held_out : 2 * held_out], pairs[2 * held_out :]
    return Pairs(f"the generated {task} task", train, valid, test, generated=True)


def tokens_of(line: str) -> tuple[str, ...]:
    """Split at ASCII spaces alone: published alignments count a no-break space as a token."""
    return tuple(re.findall(r"[^ \t\r\n]+", line))


def read_test(name: str, encoding: str) -> list[Pair]:
    """Reads a folder's test pairs, or a .src file with the .trg and any .align file beside it."""
    path = files.existing(name)
    if path.is_dir():
        paths = _of_split(name, sorted(path.iterdir()), "test")
    elif path.suffix.lower() == ".src":
        paths = [path, files.existing(path.with_suffix(".trg"))]
        paths += filter(Path.is_file, [path.with_suffix(".align")])
    else:
        raise UserError(f"{name} holds no pairs. Give a .src file that has a .trg file beside it.")
    _check_size(name, paths)
    return _read(paths, encoding)


def _check_size(name: str, paths: Sequence[Path]) -> None:
    check_size(name, sum(file.size for file in files_in(paths)), limits.HELD_BYTES)


def _of_split(name: str, paths: Sequence[Path], split: str) -> list[Path]:
    found = []
    for ending in "src", "trg", "align":
        pattern = rf"({SPLIT_NAMES[split]})(\..+)?\.{ending}"
        matches = [path for path in paths if re.fullmatch(pattern, path.name, re.IGNORECASE)]
        if len(matches) > 1 or (not matches and ending != "align"):
            raise UserError(
                f"{name} must be a folder with one file such as {split}.{ending}, and has "
                f"{len(matches)}. Give train, valid and test each a .src, .trg and .align file."
            )
        found += matches
    return found


def _read(paths: Sequence[Path], encoding: str) -> list[Pair]:
    found = {}
    for path in paths:
        with files.open_text(path, encoding) as file:
            found[path] = list(map(tokens_of, file))
    source_path, target_path, *align_path = found
    pairs = []
    for number, lines in enumerate(itertools.zip_longest(*found.values()), 1):
        source, target, *links = lines
        if not any(lines):
            continue
        if not (source and target) or None in links:
            missing = source_path if not source else target_path if not target else align_path[0]
            raise UserError(
                f"{missing}, line {number} is missing or empty. The files of a split must match "
                "line by line."
            )
        if max(len(source), len(target)) > limits.SEQUENCE_TOKENS:
            raise UserError(
                f"{source_path}, line {number} or its target has over {limits.SEQUENCE_TOKENS} "
                "tokens. Split it into sentences."
            )
        try:
            aligned = _links(links[0], len(source), len(target)) if links else ()
        except ValueError as error:
            raise UserError(
                f"{align_path[0]}, line {number} must hold pairs i-j of a source token (0 to "
                f"{len(source) - 1}) and a target token (0 to {len(target) - 1})."
            ) from error
        pairs.append(Pair(source, target, aligned))
    if not pairs:
        raise UserError(f"{source_path} is empty. Give it one sentence a line.")
    return pairs


def _links(written: Sequence[str], sources: int, targets: int) -> tuple[tuple[int, int], ...]:
    links = tuple((int(i), int(j)) for i, j in (link.split("-") for link in written))
    if any(i >= sources or j >= targets for i, j in links):
        raise ValueError(links)
    return links
