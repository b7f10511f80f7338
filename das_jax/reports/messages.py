"""Chinese for the messages that pages share with the command line, which words them in English.

A message that no pattern of chinese.toml matches stays in English.
"""

import functools
import re
import tomllib
from importlib import resources

from markupsafe import Markup, escape

from das_jax.reports.wording import bilingual

_ROW = re.compile(r"(?<!in )\b(?:generated )?(?:row|line|record) (\d+)")


def translated(message: str) -> Markup:
    """Writes a message in both languages."""
    english = Markup(re.sub("`(.+?)`", r"<code>\1</code>", str(escape(message))))
    return bilingual("{english}", "{chinese}", english=english, chinese=in_chinese(message))


def place(where: str) -> Markup:
    """Writes a place such as "cases.csv, row 7" in both languages."""
    return bilingual("{english}", "{chinese}", english=where, chinese=_ROW.sub(r"第 \1 行", where))


def in_chinese(message: str) -> str:
    """Translates a message, or gives it back."""
    for pattern, chinese in _patterns():
        if found := pattern.fullmatch(message.strip()):
            return chinese.format(*map(in_chinese, found.groups()))
    return _ROW.sub(r"第 \1 行", message)


@functools.cache
def _patterns() -> list[tuple[re.Pattern[str], str]]:
    table = resources.files("das_jax.reports").joinpath("chinese.toml").read_text("utf-8")
    return [
        (re.compile("(.*?)".join(map(re.escape, english.split("{}")))), chinese)
        for english, chinese in tomllib.loads(table).items()
    ]
