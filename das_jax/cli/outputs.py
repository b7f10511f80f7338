"""What a command may write over, and who may read what it writes."""

import contextlib
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from das_jax.data.layout import files_in
from das_jax.inference import folder
from das_jax.support import files, limits
from das_jax.support.errors import UserError
from das_jax.training import run_folder


def check_out(out: Path, suffixes: Collection[str], inputs: Sequence[Path]) -> None:
    """Refuses an output that has a wrong ending, or would replace an input or a run's file."""
    for source in inputs:
        inside = source.resolve() in out.resolve().parents
        if out.exists() and source.exists() and (inside or out.samefile(source)):
            raise UserError(f"--out={out} would overwrite the input {source}. Choose another name.")
    if run_folder.belongs_to_run(out) or (out.resolve().parent / folder.MANIFEST).exists():
        raise UserError(f"--out={out} would change a stored run or model. Choose another name.")
    if out.suffix.lower() not in suffixes or out.is_dir():
        raise UserError(f"--out={out} must be a file whose name ends in {' or '.join(suffixes)}.")


@contextlib.contextmanager
def claimed(out: Path, command: str, overwrite: bool) -> Iterator[None]:
    """Around a command: refuses to replace a file unless the command wrote exactly those bytes.

    Columns could not tell that: predictions that a person has corrected have the same ones. So
    the digest of each output is kept in the cache, as the name of an empty file.
    """
    written = files.cache_folder("written")

    def receipt() -> Path:
        return written / f"{command}-{files.digest(out)}"

    def version() -> tuple[int, int] | None:
        return (out.stat().st_ino, out.stat().st_mtime_ns) if out.is_file() else None

    before = version()
    if before and out.stat().st_size and not overwrite and not receipt().exists():
        raise UserError(
            f"{out} exists and may hold edits: it is not a file that `das-jax {command}` is known "
            "to have written. Choose another --out, or add --overwrite."
        )
    try:
        yield
    finally:  # An audit that fails its gate has written its file too.
        with contextlib.suppress(OSError):  # A read-only home must not fail finished work.
            if version() not in (before, None):
                written.mkdir(mode=0o700, parents=True, exist_ok=True)
                receipt().touch()
                files.trim(written, limits.RECEIPT_BYTES)


@contextlib.contextmanager
def as_private_as(inputs: Sequence[Path], model: str | None) -> Iterator[None]:
    """While any input is for its owner only, so is every file and folder that is made."""
    present = [path for path in inputs if path.exists()]
    if model:  # A run folder is always private; its model/ only if it was made from private data.
        with contextlib.suppress(UserError):
            present.append(folder.locate(model))
    with contextlib.ExitStack() as stack:
        if any(map(files.is_private, [*present, *(file.path for file in files_in(present))])):
            stack.callback(os.umask, os.umask(0o077))
        yield
