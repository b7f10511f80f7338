"""A checkpoint's files, from a folder or through the Hugging Face hub's client and its cache."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from das_jax.config.encoders import REVISIONS
from das_jax.support.errors import UserError

CONFIG, TOKENIZER, WEIGHTS = FILES = ("config.json", "tokenizer.json", "model.safetensors")
_SECONDS_TO_ANSWER = 5


class Unreachable(UserError):
    """The hub did not give a file that is not cached."""


class Checkpoint:
    """A folder, a hub name, or `NAME@REVISION`. All files come from the commit of the config."""

    def __init__(self, name: str) -> None:
        self.name, self.revision = name, ""
        self._folder = Path(name).expanduser()
        if not self._folder.is_dir():
            self.name, _, revision = name.partition("@")
            self.revision = revision or REVISIONS.get(self.name, "main")
            if not self._cached(CONFIG):
                self._size(CONFIG, _SECONDS_TO_ANSWER)  # A download would keep trying for longer.
            self._folder = self._downloaded(CONFIG).parent
            self.revision = self._folder.name

    def file(self, file: str) -> Path:
        """Finds a file, downloading it if need be. The download of the weights is announced."""
        if (path := self._folder / file).is_file():
            return path
        if not self.revision:
            raise UserError(
                f"{self._folder} has no {file}. An encoder's folder holds {', '.join(FILES)}."
            )
        if file == WEIGHTS:
            print(
                f"Downloading {self.name} ({self._size(file, 60) / 1e6:,.0f} MB, revision "
                f"{self.revision[:7]}) once, into {self._folder.parents[2]}. No text is sent.",
                file=sys.stderr,
            )
        return self._downloaded(file)

    def optional(self, file: str) -> Path | None:
        """Finds a file that the checkpoint may lack."""
        if (path := self._folder / file).is_file():
            return path
        if not self.revision:
            return None
        try:
            self._size(file, _SECONDS_TO_ANSWER)
        except Unreachable as error:
            status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
            # A failing network must not pass for a missing file, unless the cache is all there is.
            if status in (403, 404) or (self._folder / WEIGHTS).is_file():
                return None
            raise
        return self._downloaded(file)

    def _cached(self, file: str) -> bool:
        import huggingface_hub

        with self._fetching(file):
            found = huggingface_hub.try_to_load_from_cache(self.name, file, revision=self.revision)
        return isinstance(found, str)

    def _size(self, file: str, timeout: float) -> int:
        import huggingface_hub

        with self._fetching(file):
            url = huggingface_hub.hf_hub_url(self.name, file, revision=self.revision)
            return huggingface_hub.get_hf_file_metadata(url, timeout=timeout).size or 0

    def _downloaded(self, file: str) -> Path:
        import huggingface_hub

        with self._fetching(file):
            return Path(huggingface_hub.hf_hub_download(self.name, file, revision=self.revision))

    @contextlib.contextmanager
    def _fetching(self, file: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The hub's errors share no base with those of its HTTP client.
            raise Unreachable(
                f"{self.name} is no folder, and its {file} could not be fetched from the Hugging "
                f"Face hub ({type(error).__name__}). Check the name; offline, give a folder with "
                f"{', '.join(FILES)}."
            ) from error
