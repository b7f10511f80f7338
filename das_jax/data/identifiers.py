"""Reduces identifiers to their shape, so that no model learns one, even as a hash."""

import re

# Five digits in a row, or seven with the separators of phone, card and account numbers.
_NUMBER = re.compile(r"\d(?:(?:[\s().\-/–－]{0,2}\d){6,}|\d{4,})")
_ADDRESS = re.compile(r"(?<![\w.+%-])[\w.+%-]++[@＠][\w-]++(?:\.[\w-]++)+", re.ASCII)


def shaped(text: str) -> str:
    """Overwrites long numbers with 0 and e-mail addresses with x. Offsets stay as they are."""
    if "@" in text or "＠" in text:
        text = _ADDRESS.sub(lambda found: re.sub(r"\w", "x", found[0]), text)
    return _NUMBER.sub(_zeros, text)


def _zeros(number: re.Match[str]) -> str:
    return re.sub(r"\d", "0", number[0])
