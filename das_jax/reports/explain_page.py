"""The pages of `das-jax explain` and `das-jax serve`."""

import collections
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from das_jax.classifier import intervals
from das_jax.classifier.abstention import REASONS
from das_jax.classifier.model import Model
from das_jax.data.examples import Example
from das_jax.data.rows import Row, is_blank
from das_jax.reports import browser, render
from das_jax.reports.cards import Card
from das_jax.reports.origin import Origin
from das_jax.support import limits

_ID_NAME = re.compile(r"(?i:(^|[\W_])(u?u?id|no|number|ref|key)\W*$)|[a-z](Id|ID)$|[号码]$")
_ID_COLUMNS, _ID_CHARACTERS = 2, 80


def with_ids(
    rows: Sequence[Row], examples: Iterable[Example], read: Collection[str], origin: Origin
) -> Iterator[Example]:
    """Puts each row's IDs before its place, from columns that are not `read` as text or label.

    Those are the columns that are named like IDs, or else a first one in which no value repeats.
    """
    names = list(dict.fromkeys(name for row in rows for name in row.cells))
    chosen = [name for name in names if name not in read and _ID_NAME.search(name)]
    if not chosen and names and names[0] not in read:
        values = {str(row.cells.get(names[0])) for row in rows}
        if len(values) == len(rows) and max(map(len, values)) <= _ID_CHARACTERS:
            chosen = names[:1]
    for row, example in zip(rows, examples, strict=True):
        cells = (row.cells.get(name) for name in chosen[:_ID_COLUMNS])
        ids = [str(cell)[:_ID_CHARACTERS] for cell in cells if not is_blank(cell)]
        yield example._replace(place=" · ".join([*ids, origin.short(example.place)]))


def explain_page(model: Model, cards: Sequence[Card], origin: Origin) -> str:
    """Renders the cards of a file, under a count of what the model answers and gets right."""
    by_reason = collections.Counter(card.reason for card in cards)
    right = np.array([x.right for x in cards if x.gold is not None and not x.reason], bool)
    warning = model.abstention.drift(np.array([by_reason[reason] for reason in REASONS]))
    if len(right):
        at_most = intervals.of_share(right, np.arange(len(right)))[1]
        warning = model.abstention.refutation(right.mean(), at_most) or warning
    return render(
        "explanations.html",
        model=model,
        origin=origin,
        cards=browser.packed(cards),
        by_reason=by_reason,
        checked=len(right),
        right=int(right.sum()),
        warning=warning,
    )


def served_page(model: Model, origin: Origin) -> str:
    """Renders the page that a text is pasted into."""
    return render("serve.html", model=model, origin=origin, limit=limits.TEXT_CHARACTERS)
