"""Phrases and numbers for pages. A page holds both languages, and its style sheet hides one."""

import functools
from collections.abc import Iterable

from markupsafe import Markup


def bilingual(english: str, chinese: str, /, **values: object) -> Markup:
    """Writes a phrase in both languages. The phrases are trusted HTML; `values` are escaped."""
    return _both(english, chinese).format(**values)


@functools.lru_cache(1024)
def _both(english: str, chinese: str) -> Markup:
    return Markup(f'<span lang="en">{english}</span><span lang="zh">{chinese}</span>')


def name(label: object) -> Markup:
    """Marks a label or a word of the user's, so that it stands out from the sentence around it."""
    return Markup('<bdi class="name">{}</bdi>').format(str(label))


def listed(labels: Iterable[object], most: int | None = None) -> Markup:
    """Lists up to `most` different labels or words, and counts the rest."""
    labels = list(dict.fromkeys(labels))
    if not labels:
        return bilingual("none", "无")
    shown = Markup(" ").join(map(name, labels[:most]))
    rest = len(labels) - len(labels[:most])
    more = bilingual(" and {rest:,} more", " 等 {total:,} 个", rest=rest, total=len(labels))
    return shown + more if rest else shown


def texts(count: int) -> Markup:
    """Words a number of texts."""
    return bilingual("{n:,} text" + "s" * (count != 1), "{n:,} 条文本", n=count)


def percent(share: float | None, digits: int = 1) -> str:
    """Formats a measured share. Only all or none is shown as 100% or 0%."""
    if share is None:
        return "–"
    if share in (0, 1):
        return f"{share:.0%}"
    return chance(share, digits) if 0 < share < 1 else f"{share:.{digits}%}"


def chance(probability: float, digits: int = 1) -> str:
    """Formats a probability, which is never shown as certain."""
    step = 10 ** -(digits + 2)
    if probability > 1 - step:
        return f">{1 - step:.{digits}%}"
    return f"<{step:.{digits}%}" if probability < step else f"{probability:.{digits}%}"
