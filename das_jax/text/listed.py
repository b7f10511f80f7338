"""Where the entries of a word list stand in texts, in any of their written forms.

Matching reads the strings themselves, so it does not depend on how a tokenizer splits them.
"""

import collections
import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import regex

from das_jax.text import inflections
from das_jax.text.phrases import Passages

_BREAK = "\u200b"  # The zero-width space, which may stand inside a word or between two.
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Default_Ignorable_Code_Point}]")
_SAME = dict.fromkeys("‘’ʼ´`′", "'") | dict.fromkeys("“”", '"')
_SAME |= dict.fromkeys("‐‑–", "-") | dict.fromkeys("\u200b\ufeff", _BREAK)

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_LETTER = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
# Thai and Lao vowels and small kana are letters, but belong to the consonant beside them.
_BEFORE, _AFTER = "[เ-ไເ-ໄ]", r"[\p{M}ะาๅະາゃゅょャュョァィゥェォ]"
# A match starts and ends at the edge of a unit: a word, a character of an unspaced script, a sign.
_UNIT = regex.compile(
    rf"""
    (?P<word>{_LETTER}(?:{_LETTER}|{_BREAK}*+\p{{M}}|(?<=\d)\.(?=\d)|(?<=n)'t(?!{_LETTER}))*+)
        (?P<tail>'(?:s|d|m|ll|re|ve)(?!{_LETTER})|(?<=s)'(?!{_LETTER}))?
    | (?<!尤)其他 | 吉他 | 他汀 | 维他命  # Common words in which 他 does not mean "he".
    | (?:{_BEFORE}{_BREAK}*+)?{_UNSPACED}(?:{_BREAK}*+{_AFTER})*+
    | (?!(?<={_LETTER})[-_]{_LETTER})[^\s\p{{Cc}}{_BREAK}]\p{{M}}*+
    """,
    regex.V1 | regex.VERBOSE,
)
_KATAKANA = r"[\p{Katakana}ー\u3099\u309a]"
_SHORT_KATAKANA = regex.compile(r"(?:[\p{Katakana}ー]\p{M}*){1,3}")
_BETWEEN_KATAKANA = regex.compile(rf"(?<={_KATAKANA}){_KATAKANA}")


class Matches(NamedTuple):
    """Each place where an entry stands."""

    passages: Passages
    entries: np.ndarray  # Which entry stands there.
    numbers: np.ndarray  # 1 for its plural, -1 for its singular, and 0 for the entry as listed.
    tails: np.ndarray  # The possessive or particle that ends the passage, such as "'s"; or "".

    def take(self, chosen: np.ndarray) -> "Matches":
        """Selects matches."""
        return Matches(self.passages.take(chosen), *(values[chosen] for values in self[1:]))


class _Form(NamedTuple):
    entry: int
    number: int = 0
    tail: str = ""


def find(texts: Sequence[str], entries: Sequence[str]) -> Matches:
    """Finds every entry in every text, in the order of the texts. docs/audit.md has the rules."""
    forms, prefixes = _index(tuple(entries))
    rows, tails = [], []
    for row, text in enumerate(texts):
        folded = _fold(text)
        found = list(_scan(folded, forms, prefixes))
        spans = _unfolded(text, [span for span, _ in found])
        rows += [(row, *span, *form[:2]) for span, (_, form) in zip(spans, found, strict=True)]
        tails += [form.tail for _, form in found]
    owners, starts, ends, which, numbers = np.array(rows, np.int64).reshape(-1, 5).T
    return Matches(Passages(owners, starts, ends), which, numbers, np.array(tails, object))


def key(entry: str) -> str:
    """Gives the spelling that an entry is matched by; it is empty if nothing could match."""
    spelled, after_word = "", False
    for unit in _UNIT.finditer(_fold(entry).replace(_BREAK, "")):
        spelled += " " * (after_word and bool(unit["word"])) + unit[0]
        after_word = bool(unit["word"])
    return spelled


def inflected(entry: str, number: int) -> str:
    """Gives an entry's plural (1) or singular (-1) if it has one, and else the entry."""
    head, last = _last_word(entry.lower())
    plurals, singulars = inflections.plurals(last), inflections.singulars(last)
    forms = {1: [] if singulars else plurals, -1: singulars}.get(number)
    return head + forms[0] if forms else entry


def _last_word(phrase: str) -> tuple[str, str]:
    last = re.split("[ -]", phrase)[-1]
    return phrase.removesuffix(last), last


@functools.lru_cache(maxsize=8)
def _index(entries: tuple[str, ...]) -> tuple[dict[str, list[_Form]], frozenset[str]]:
    """What each spelling is a form of, and every beginning of a spelling."""
    exact, others = collections.defaultdict(list), collections.defaultdict(list)
    for entry, spelled in enumerate(map(key, entries)):
        exact[spelled].append(_Form(entry))
        head, last = _last_word(spelled)
        for number, words in (1, inflections.plurals(last)), (-1, inflections.singulars(last)):
            for word in words:
                others[head + word].append(_Form(entry, number))
        for word in inflections.with_particles(spelled):
            others[word].append(_Form(entry, 0, unicodedata.normalize("NFC", word[len(spelled) :])))
    forms = dict(others | exact)  # Where "hers" is listed, it is not also a form of "her".
    return forms, frozenset(form[: n + 1] for form in forms for n in range(len(form)))


def _scan(
    folded: str, forms: dict[str, list[_Form]], prefixes: frozenset[str]
) -> Iterator[tuple[tuple[int, int], _Form]]:
    """From each unit, follows the next ones for as long as they begin a listed spelling."""
    for first in _UNIT.finditer(folded):
        if folded[first.start()] not in prefixes:
            continue
        unit, heads = first, [""]
        while unit:
            body, tail = (unit["word"] or unit[0]).replace(_BREAK, ""), unit["tail"] or ""
            if not (heads := [head + body for head in heads if head + body in prefixes]):
                break
            span = first.start(), unit.end()
            for head in heads:
                if head in forms and not _inside_katakana(head, folded, span):
                    yield from ((span, f._replace(tail=f.tail + tail)) for f in forms[head])
                if tail:
                    yield from ((span, form) for form in forms.get(head + tail, ()))
            last, unit = unit, _UNIT.search(folded, unit.end())
            gaps = [""]
            if unit and last["word"] and unit["word"]:
                gaps = [" "] if folded[last.end() : unit.start()].strip(_BREAK) else ["", " "]
            heads = [head + tail + gap for head in heads for gap in gaps]


def _inside_katakana(spelled: str, folded: str, span: tuple[int, int]) -> bool:
    """Whether a short loanword is only part of a longer one, as タイ (Thai) is of タイム (time)."""
    short = _SHORT_KATAKANA.fullmatch(spelled)
    return bool(short) and any(_BETWEEN_KATAKANA.match(folded, edge) for edge in span)


@functools.lru_cache(maxsize=1 << 16)
def _fold_character(character: str) -> str:
    """Folds case, width and the two ways to write an accent, and drops what is invisible."""
    if character in _SAME:
        return _SAME[character]
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKC", character).casefold())
    return _SAME.get(folded) or _INVISIBLE.sub("", folded)


def _fold(text: str) -> str:
    return text.lower().replace("`", "'") if text.isascii() else "".join(map(_fold_character, text))


def _unfolded(text: str, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Maps spans of the folded text back to `text`, with any invisible character beside them."""
    if text.isascii() or not spans:
        return spans
    sizes = np.fromiter(map(len, map(_fold_character, text)), np.int64, len(text))
    homes = np.concatenate([[-1], np.repeat(np.arange(len(text)), sizes), [len(text)]])
    starts, ends = np.transpose(spans)
    starts = np.minimum(homes[starts] + 1, homes[starts + 1])
    ends = np.maximum(homes[ends] + 1, homes[ends + 1])
    return list(zip(starts.tolist(), ends.tolist(), strict=True))
