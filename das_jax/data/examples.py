"""Rows to labelled examples, with a reason for every row that is left out."""

import collections
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from das_jax.data.columns import Columns
from das_jax.data.masks import spans_in
from das_jax.data.rows import Row, Spans, plain

Label = str | int | float | bool | Decimal
Dropped = dict[str, list[str]]  # A reason, and the places of the rows it applies to.


class Example(NamedTuple):
    text: str
    label: Label
    place: str = ""
    rationale: Spans = ()


def read_examples(
    rows: Iterable[Row], columns: Columns, dropped: Dropped, with_rationales: bool = False
) -> list[Example]:
    examples = []
    for row in rows:
        text, labels = columns.text_of(row), columns.labels_of(row)
        if len(labels) != 1:
            dropped.setdefault("several labels" if labels else "no label", []).append(row.place)
        elif not text.strip():
            dropped.setdefault("no text", []).append(row.place)
        else:
            spans = spans_in(row, "rationale", len(text)) if with_rationales else ()
            examples.append(Example(text, _as_label(labels[0]), row.place, spans))
    return examples


def _as_label(value: Any) -> Label:
    return value if isinstance(value, int | float | Decimal) else str(value).strip()


def label_key(label: object) -> str:
    """Equal for spellings of one label: any case, stray spaces, a full stop at the end."""
    # Programs turn the number 1 into 1.0 on their own.
    whole = isinstance(label, float | Decimal) and str(label).endswith(".0")
    key = plain(str(label)[:-2] if whole else label).replace(" ", "").replace("\u200b", "")
    return key.rstrip(".。") or key


def usual_spellings(labels: Iterable[Label]) -> dict[str, Label]:
    """For each label key, the spelling that is most used; the first in order wins a tie."""
    spellings: dict[str, Label] = {}
    for (_, label), _ in collections.Counter((str(x), x) for x in labels).most_common():
        spellings.setdefault(label_key(label), label)
    return spellings


def respell(examples: Iterable[Example], spellings: Mapping[str, Label]) -> list[Example]:
    return [e._replace(label=spellings.get(label_key(e.label), e.label)) for e in examples]


def sorted_labels(labels: Iterable[Label]) -> list[Label]:
    return sorted(set(labels), key=lambda label: (isinstance(label, str), label))
