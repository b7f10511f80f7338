"""Which model, data and day a page is about, without the folders of the author's machine."""

import datetime
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from das_jax.data.tables import Table
from das_jax.support import files

_FILES_NAMED = 3


class Origin(NamedTuple):
    """What a page says about where it comes from."""

    model: str
    data: str
    date: datetime.date
    folders: tuple[str, ...] = ()  # Those above the data, each with its closing separator.

    @classmethod
    def today(cls, model: str | Path, data: str = "", paths: Iterable[str | Path] = ()) -> "Origin":
        """Names a run or model folder, and the `data` that was read from `paths`."""
        folder = Path(model).expanduser().resolve()
        spellings = (x for path in paths if path for x in (str(path), Path(path).expanduser()))
        above = {os.path.split(str(path).rstrip(os.sep))[0] for path in spellings}
        above -= {"", os.sep}
        above.add(str(files.cache_folder("data")))
        folders = sorted((x + os.sep for x in above), key=len, reverse=True)
        name = folder.parent.name if folder.name == "model" else folder.name
        found = cls(name, data, datetime.date.today(), tuple(folders))
        is_dots = bool(data) and Path(data).name in ("", "..")
        return found._replace(data=Path(data).resolve().name if is_dots else found.short(data))

    @classmethod
    def of_table(cls, model: str | Path, table: Table) -> "Origin":
        """Names a model, and the files that a command reads as one table."""
        paths = [part.path for part in table.parts]
        names = [path.name for path in paths[:_FILES_NAMED]] + ["…"] * (len(paths) > _FILES_NAMED)
        return cls.today(model, " + ".join(names), paths)

    def short(self, message: str) -> str:
        """Takes the data's folders out of the paths in a message."""
        for folder in self.folders:
            message = re.sub(rf"(?<![^\s(']){re.escape(folder)}", "", message)
        return message

    def setting(self, value: Any) -> str:
        """Formats a config value, with only the last name of a path."""
        if isinstance(value, tuple | list):
            return ", ".join(map(self.setting, value))
        path = Path(text := self.short(str(value)))
        return (path.name or text) if path.is_absolute() or text.startswith(("~", "..")) else text
