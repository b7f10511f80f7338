"""A column of labels as a whole: which spellings are one label, and whether it holds labels."""

import collections
import re

from das_jax.data.examples import Examples, Label, label_key
from das_jax.data.rows import plain
from das_jax.support.errors import UserError, listing

_HIDDEN = ("-1", "?")
_CODE = re.compile(r"(?!no$|ok$)[a-z]{1,2}")  # Where case may carry meaning, as in Aa and AA.
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*(e-\d+)?")
_COMMON_ROWS, _COMMON_SHARE = 5, 0.1
_FEW = 20


def respelled(examples: Examples, merge: str = "auto") -> tuple[Examples, list[str]]:
    """Gives each label its most used spelling, and says which were merged or kept apart.

    `merge` is the config's `data.merge_labels`.
    """
    counts = examples.counts()
    groups = collections.defaultdict(list)
    for label, _ in counts.most_common():  # The first in the file wins a tie.
        groups[str(label) if merge == "none" else label_key(label)].append(label)
    spellings: dict[Label, Label] = {}
    notes = []
    for key, labels in groups.items():
        total = sum(counts[label] for label in labels)
        common = [x for x in labels if counts[x] >= max(_COMMON_ROWS, _COMMON_SHARE * total)]
        cases = {str(label) for label in common if str(label).lower() == key}
        if merge == "auto" and len(cases) > 1 and (_CODE.fullmatch(key) or len(groups) == 1):
            notes.append(
                f"Labels kept apart, though only their case differs: {listing(labels)}. To merge "
                "them, add --config.data.merge_labels=all."
            )
        elif len(labels) > 1:
            spellings |= dict.fromkeys(labels, labels[0])
            merged = ", ".join(f"{label!r} ({counts[label]:,})" for label in labels[1:])
            notes.append(f"Spellings merged into the label {labels[0]!r}: {merged}.")
    if spellings:
        notes.append("To keep every spelling apart, add --config.data.merge_labels=none.")
    return examples.renamed(lambda label: spellings.get(label, label)), notes


def are_hidden(examples: Examples, known: list[Label], guessed: bool) -> bool:
    """Whether a split has placeholders for labels, or values of a column that was `guessed`."""
    own = set(map(label_key, examples.counts()))
    return own.isdisjoint(map(label_key, known)) and (guessed or own <= {*_HIDDEN})


def check_column(name: str, column: str | None, examples: Examples) -> list[str]:
    """Refuses a column of identifiers, texts or measurements. A few fractions get a note."""
    values, rows = [plain(label) for label in examples.counts()], len(examples)
    fractions = [value for value in values if _FRACTION.fullmatch(value)]
    # Codes such as the diagnosis 401.9 are large and repeat.
    small = all(re.match(r"-?\d?[.,]", value) for value in fractions)
    if len(fractions) > max(_FEW, len(values) // 2) and (small or 5 * len(values) > rows):
        found = f"it holds fractions, such as {listing(fractions[:3])}"
        remedy = "Round them to a few classes, or name another column with --label_column."
    elif len(values) > max(_FEW, 0.8 * rows):
        found = f"it has {len(values):,} values in {rows:,} rows, such as {listing(values[:2])}"
        remedy = "Name the right one with --label_column."
    else:
        note = f"{column!r} holds fractions, such as {listing(fractions[:3])}. Each is a class."
        return [note] * (2 * len(fractions) >= len(values) > 0)
    raise UserError(f"{name}: {column!r} is no label column: {found}. {remedy}")
