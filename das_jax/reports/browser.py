"""Cards as the data of browser.js, which searches them and shows a page of them at a time."""

import base64
import gzip
import json
from collections.abc import Iterable
from typing import Any

from das_jax.reports.cards import Card
from das_jax.support import parallel

_CARDS_A_PACK = 8


def packed(cards: Iterable[Card]) -> dict[str, Any]:
    """Gives an index of the cards, and their HTML compressed a few at a time.

    The HTML is some forty times the size of the texts, so a page unpacks only what it shows.
    """
    rows, packs = [], []
    for pack in parallel.runs(cards, lambda card: 1, _CARDS_A_PACK):
        rows += [card[1:] for card in pack]
        html = json.dumps([card.html for card in pack], ensure_ascii=False)
        data = gzip.compress(html.encode(errors="replace"), 6, mtime=0)
        packs.append([len(pack), base64.b64encode(data).decode()])
    return {"rows": rows, "packs": packs}
