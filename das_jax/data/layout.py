"""Which files of a path or a download hold which split."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from das_jax.data import published
from das_jax.support.errors import UserError, listing

SPLIT_NAMES = {"train": "train|training", "valid": "valid|validation|val|dev", "test": "test"}

Layout = dict[str, list[Path]]  # By split; `all` is yet to be split.


def split_paths(path: Path, source: str) -> Layout:
    """Finds the files of each split in a file or folder."""
    if path.is_file():
        return {"all": [path]}
    if named := named_splits(sorted(path.iterdir())):
        return named
    pooled = published.SOURCES[source].pooled if source in published.SOURCES else ()
    return {"all": [file for name in pooled for file in sorted(path.rglob(name))] or [path]}


def named_splits(paths: Sequence[Path]) -> Layout:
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


def files_in(paths: Iterable[Path]) -> list[Path]:
    """The files themselves, and those under the folders that are not hidden."""
    found = []
    for path in paths:
        inside = (f for f in path.rglob("*") if "/." not in f"/{f.relative_to(path).as_posix()}")
        found += sorted(filter(Path.is_file, inside)) if path.is_dir() else [path]
    return found


def check_size(name: str, paths: Iterable[Path], limit: int) -> None:
    """Refuses files that together exceed `limit` bytes."""
    size = sum(file.stat().st_size for file in files_in(paths))
    if size > limit:
        raise UserError(
            f"{name} is {size / 1024**3:.1f} GB and the limit is {limit / 1024**3:g} GB. Give a "
            "sample of it."
        )
