"""A config's data as train, valid and test examples."""

import collections
import dataclasses
import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from das_jax import files, limits
from das_jax.config import SEQUENCE_SOURCES
from das_jax.data import demo, masks, published, splits, tables
from das_jax.data.columns import Columns, find_columns
from das_jax.data.examples import (
    Dropped,
    Example,
    Label,
    read_examples,
    respell,
    sorted_labels,
    usual_spellings,
)
from das_jax.data.rows import Hints, Row
from das_jax.errors import UserError, listing

SPLIT_NAMES = {"train": "train|training", "valid": "valid|validation|val|dev", "test": "test"}
_HELD_OUT_SHARE = 0.1

Splits = dict[str, list[Example]]


@dataclasses.dataclass(frozen=True)
class Corpus:
    name: str
    train: list[Example]
    valid: list[Example]
    test: list[Example]
    dropped: Dropped = dataclasses.field(default_factory=dict)
    columns: Columns | None = None
    generated: bool = False
    valid_is_from_train: bool = False

    @property
    def splits(self) -> Splits:
        return {"train": self.train, "valid": self.valid, "test": self.test}

    @property
    def labels(self) -> list[Label]:
        return sorted_labels(example.label for example in self.train)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for name, examples in self.splits.items():
            for example in examples:
                digest.update(repr((name, example._replace(place=""))).encode())
        return digest.hexdigest()


def hints_of(config: ConfigDict) -> Hints:
    return Hints(tuple(config.data.text_columns), config.data.label_column, config.data.encoding)


def load_corpus(config: ConfigDict) -> Corpus:
    data, deception = config.data, config.deception
    dropped: Dropped = {}
    min_count = data.min_label_count or 1
    if data.source in SEQUENCE_SOURCES:
        raise UserError(f"{data.source} is a sequence task, which only `das-jax train` takes.")
    if data.path:
        name = data.path
        paths = _split_paths(files.existing(name), data.source)
    elif data.source == "demo":
        corpus = make_corpus("generated demo corpus", {"all": demo.generate()}, config.seed)
        return dataclasses.replace(corpus, generated=True)
    elif data.source in published.SOURCES:
        name = published.SOURCES[data.source].title
        found = [path for path in published.download(data.source) if path.suffix != ".block"]
        paths = _named_splits(found) or {"all": found}
        min_count = data.min_label_count or published.SOURCES[data.source].min_label_count
    else:
        raise UserError("There is no data to train on. Add --data=FILE_OR_FOLDER.")

    if data.source == "occupation" and len(paths.get("all", ())) > 1:
        name += " (its dev and test rows, split anew)"
    check_size(name, [path for group in paths.values() for path in group])
    parts: Splits = {part: [] for part in paths}
    columns = None
    for part, group in paths.items():
        for path in group:
            table = tables.open_table(path, hints_of(config))
            own = find_columns(table, need_label=True, trained=columns)
            columns = columns or own
            rows = masks.masked_rows(table, own, deception.column, blocks=not deception.words)
            # Nobody can be asked to mend a published file, so its broken rows are only counted.
            rows = _sound(rows, dropped) if data.source in published.SOURCES else rows
            parts[part] += read_examples(rows, own, dropped, config.keywords.use_rationales)

    spellings = usual_spellings(e.label for examples in parts.values() for e in examples)
    parts = {part: respell(examples, spellings) for part, examples in parts.items()}
    parts = _without_small_labels(parts, min_count, dropped)
    return dataclasses.replace(make_corpus(name, parts, config.seed, dropped), columns=columns)


def make_corpus(name: str, parts: Splits, seed: int, dropped: Dropped | None = None) -> Corpus:
    """Splits `all` 80/10/10, or holds a `valid` split out of a `train` that came without one."""
    dropped = {} if dropped is None else dropped
    _check_labels(name, parts.get("all") or parts.get("train", []), dropped)
    if "all" in parts:
        shares = dict.fromkeys(("valid", "test"), _HELD_OUT_SHARE)
        train, valid, test = splits.split(parts["all"], shares, seed).values()
        return Corpus(name, train, valid, test, dropped, valid_is_from_train=True)
    train, valid = parts["train"], []
    # Such rows would make early stopping and calibration trust what was only memorised.
    trained = {splits.text_key(example.text) for example in train} if "valid" in parts else ()
    for example in parts.get("valid", []):
        if splits.text_key(example.text) in trained:
            dropped.setdefault("valid text that is also in train", []).append(example.place)
        else:
            valid.append(example)
    if carved := not valid:
        train, valid = splits.split(train, {"valid": _HELD_OUT_SHARE}, seed).values()
    return Corpus(name, train, valid, parts.get("test", []), dropped, valid_is_from_train=carved)


def _split_paths(path: Path, source: str) -> dict[str, list[Path]]:
    if path.is_file():
        return {"all": [path]}
    if named := _named_splits(sorted(path.iterdir())):
        return named
    pooled = published.SOURCES[source].pooled if source in published.SOURCES else ()
    return {"all": [file for name in pooled for file in sorted(path.rglob(name))] or [path]}


def _named_splits(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """The files named for a split, such as train.csv or data_test.json; none without `train`."""

    def has_texts(folder: Path) -> bool:
        return any(child.is_dir() and not child.name.startswith(".") for child in folder.iterdir())

    found = {}
    for part, names in SPLIT_NAMES.items():
        exact = [p for p in paths if re.fullmatch(names, p.stem, re.IGNORECASE)]
        pattern = rf".+[_.-]({names})|({names})[_-](data|set)"
        loose = [p for p in paths if p.is_file() and re.fullmatch(pattern, p.stem, re.IGNORECASE)]
        # A folder named train with no subfolders holds the texts of a label "train".
        matches = [p for p in exact or loose if p.is_file() or has_texts(p)]
        if len(matches) > 1:
            raise UserError(
                f"{matches[0].parent} has several {part} files: "
                f"{listing(p.name for p in matches)}. Keep one of them there."
            )
        if matches:
            found[part] = matches
    return found if "train" in found else {}


def check_size(name: str, paths: Iterable[Path]) -> None:
    size = sum(f.stat().st_size for p in paths for f in (p.rglob("*") if p.is_dir() else [p]))
    if size > limits.TRAINING_BYTES:
        raise UserError(
            f"{name} is {size / 1024**3:.1f} GB and the limit is "
            f"{limits.TRAINING_BYTES / 1024**3:g} GB. Give a sample of it."
        )


def _sound(rows: Iterable[Row], dropped: Dropped) -> Iterable[Row]:
    for row in rows:
        if row.fault:
            dropped.setdefault(row.fault, []).append(row.place)
        else:
            yield row


def _without_small_labels(parts: Splits, min_count: int, dropped: Dropped) -> Splits:
    if min_count == 1:
        return parts
    counts = collections.Counter(e.label for e in parts.get("all") or parts.get("train", []))
    if small := [e.place for part in parts.values() for e in part if counts[e.label] < min_count]:
        dropped[f"label with fewer than {min_count} rows"] = small
    return {name: [e for e in part if counts[e.label] >= min_count] for name, part in parts.items()}


def _check_labels(name: str, examples: Sequence[Example], dropped: Dropped) -> None:
    labels = sorted_labels(example.label for example in examples)
    if len(labels) < 2:
        lost = "".join(f"; {len(places):,} rows had {why}" for why, places in dropped.items())
        found = f"only one label, {listing(labels)}" if labels else "no labelled text"
        raise UserError(f"{name} has {found}{lost}. Give texts of at least two labels.")
    if len(labels) > limits.LABELS:
        raise UserError(
            f"{name} has {len(labels):,} labels and the limit is {limits.LABELS:,}. Check "
            "--label_column, or leave rare labels out with --config.data.min_label_count=N."
        )
