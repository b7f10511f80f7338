"""Which files of a folder, an archive or a download hold which split."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from das_jax.data import published, tables
from das_jax.data.formats.lines import TextFolder, is_one_text
from das_jax.data.tables import Source
from das_jax.support import archives
from das_jax.support.archives import File
from das_jax.support.errors import UserError, listing

SPLIT_NAMES = {"train": "train|training", "valid": "valid|validation|val|dev", "test": "test"}

Layout = dict[str, list[Source]]  # By split; `all` is yet to be split.

_SHARD = re.compile(r"-\d+-of-\d+(-[0-9a-f]+)?$")
_ABOUT = re.compile(r"readme|licen[cs]e|sources|dataset_(infos?|dict)", re.IGNORECASE)


def split_paths(path: Path, source: str = "none", labelled: bool = True) -> Layout:
    """Finds the files of each split in a file, a folder or a zip archive.

    Loose .txt files are one text each, which gives no labels; if `labelled`, they are tables.
    """
    if path.is_file() and not archives.is_zip(path):
        return {"all": [File(path)]}
    root, everything = _inside(path)
    found = [x for x in everything if not _ABOUT.fullmatch(x.content.stem) and x.suffix != ".block"]
    readable = list(filter(tables.reader_of, found))
    if archives.is_zip(path) and len(readable or found) == 1:
        return {"all": [*(readable or found)]}
    top = [file for file in readable if file.path.parent == root]
    others = [file for file in readable if not is_one_text(file)]
    if named := _with_train(_named(top) | _text_folders(root, found)) or named_splits(others):
        return named
    pooled = published.SOURCES[source].pooled if source in published.SOURCES else ()
    if chosen := [file for name in pooled for file in found if file.path.match(name)]:
        return {"all": [*chosen]}
    texts = [file for file in found if is_one_text(file) and not (labelled and file in top)]
    if len(texts) > len(others) or not readable:
        return {"all": [TextFolder(root, tuple(everything))]}
    chosen = others or top or readable
    if len({file.suffix for file in chosen}) > 1:
        raise UserError(
            f"{path} has no file named train, and holds {listing(x.path.name for x in chosen)}. "
            "Name each file to read with a --data of its own."
        )
    return {"all": [*chosen]}


def unread(path: Path, layout: Layout) -> list[str]:
    """Names the data files in a folder or an archive that its layout leaves out."""
    if path.is_file() and not archives.is_zip(path):
        return []
    read = {file.path for file in files_of(layout)}
    left = (x for x in archives.listed(path) if x.path not in read and tables.reader_of(x))
    return [x.path.relative_to(path).as_posix() for x in left if not _ABOUT.fullmatch(x.path.stem)]


def merged(layouts: Sequence[Layout]) -> Layout:
    """Joins the layouts of several paths. Beside given splits, other files are for training."""
    whole = all("all" in layout for layout in layouts)
    parts: dict[str, dict[Path, Source]] = {part: {} for part in ("all", *SPLIT_NAMES)}
    for part, sources in (item for layout in layouts for item in layout.items()):
        home = parts["train" if part == "all" and not whole else part]
        home |= {source.path.resolve(): source for source in sources}  # Each file once.
    return {part: list(sources.values()) for part, sources in parts.items() if sources}


def named_splits(found: Sequence[File]) -> Layout:
    """The files named for a split, such as train.csv or data_test.json; none without `train`."""
    return _with_train(_named(found))


def _with_train(layout: Layout) -> Layout:
    return {x: layout[x] for x in SPLIT_NAMES if x in layout} if "train" in layout else {}


def _inside(path: Path) -> tuple[Path, list[File]]:
    """An archive often wraps everything in one folder."""
    found = archives.listed(path)
    tops = {file.path.relative_to(path).parts[0] for file in found}
    if archives.is_zip(path) and len(tops) == 1 and found[0].path.parent != path:
        return path / tops.pop(), found
    return path, found


def _named(found: Sequence[File]) -> Layout:
    def stem(file: File) -> str:
        return _SHARD.sub("", file.content.stem)

    def words(file: File) -> list[str]:
        return re.findall("[A-Z]?[a-z]+|[A-Z]+", file.content.name)

    layout: Layout = {}
    for part, names in SPLIT_NAMES.items():
        is_name = re.compile(names, re.IGNORECASE).fullmatch
        exact = [file for file in found if is_name(stem(file))]
        in_folder = [x for x in found if is_name(x.path.parent.name) and not is_one_text(x)]
        loose = [file for file in found if any(map(is_name, words(file)))]
        matches = exact or loose
        if in_folder and not matches and len({x.path.parent for x in in_folder}) == 1:
            layout[part] = [*in_folder]
        elif len({(file.path.parent, stem(file), file.suffix) for file in matches}) > 1:
            root = Path(os.path.commonpath([file.path for file in matches]))
            raise UserError(
                f"{root} has several {part} files: "
                f"{listing(x.path.relative_to(root) for x in matches)}. Keep one of them there, "
                "or name the files to read with --data. An archive must be unpacked for that."
            )
        elif matches:
            layout[part] = [*matches]
    # A name such as train_test.csv is that of no one split.
    named = [file for files in layout.values() for file in files]
    return layout if len(set(named)) == len(named) else {}


def _text_folders(root: Path, found: Sequence[File]) -> Layout:
    """A folder named train with no subfolders holds the texts of a label "train"."""
    layout: Layout = {}
    deep = (x.path.relative_to(root).parts for x in found if is_one_text(x))
    for name in sorted({parts[0] for parts in deep if len(parts) > 2}):
        for part, names in SPLIT_NAMES.items():
            if re.fullmatch(names, name, re.IGNORECASE):
                inside = tuple(file for file in found if file.path.is_relative_to(root / name))
                layout.setdefault(part, []).append(TextFolder(root / name, inside))
    return layout


def files_of(layout: Layout) -> list[File]:
    """Lists the files of all splits."""
    return [file for group in layout.values() for x in group for file in tables.files_of(x)]


def files_in(paths: Iterable[Path]) -> list[File]:
    """The files themselves, and those under the folders that are not hidden."""
    return [x for path in paths for x in (archives.listed(path) if path.is_dir() else [File(path)])]


def check_size(name: str, size: int, limit: int) -> None:
    """Refuses data of more than `limit` bytes."""
    if size > limit:
        raise UserError(
            f"{name} is {size / 1024**3:.1f} GB and the limit is {limit / 1024**3:g} GB. Give a "
            "sample of it."
        )
