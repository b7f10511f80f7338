"""Models to audit, and what is true of them, found without the audit and on other rows."""

import argparse
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from das_jax import config as configs
from das_jax.classifier.model import Model
from das_jax.support import files
from experiments import cells, splits, sweep
from experiments.audit.planting import ENGLISH, Planted
from experiments.deception import settings

_PLAIN = {"model.pooling": "att", "ngrams.enabled": False}  # One query, and no n-gram term.
_SMALL = {"model.width": 32, "model.hidden": 32, "optim.epochs": 8, "optim.token_dropout": 0.1}
ENCODERS: dict[str, dict[str, Any]] = {
    "conv": {"model.pooling": "das"},
    "embedding": _PLAIN | _SMALL,
    "bilstm": _PLAIN | _SMALL,
    "bert": _PLAIN
    | {"text.pretrained": "sentence-transformers/all-MiniLM-L6-v2", "model.layers": 2}
    | {"optim.epochs": 3, "optim.pretrained_share": 0.2},
}
_MODELS = (
    *itertools.product(ENCODERS, (settings.HONEST, settings.STRONG)),
    ("conv", settings.REMOVED),
)
_RARE_ROWS = (0, 1, 3, 8)  # How many audited texts hold a rare word; models take these in turn.
_LEAST_KNOWN = 30  # With fewer texts that hold a line, its truth is not known.


class Subject(NamedTuple):
    job: sweep.Job
    encoder: str
    rare_rows: int
    data: Planted


class Truth(NamedTuple):
    changed: float  # The share of answers that deleting the line, or swapping its pair, changes.
    hidden: bool  # In most of those texts, its word is not among the top ones by attention.


def of_set(name: str, flags: argparse.Namespace) -> Iterator[Subject]:
    """Each seed draws its own rows, and plants words in its own places."""
    source = splits.load(flags.data, name)
    for seed in range(flags.first_seed, flags.first_seed + flags.seeds):
        data, words = Planted(source, seed, towns=name != "gender"), flags.out / f"{name}-words.txt"
        files.write_text(words, "\n".join(map(",".join, data.deciding)))
        common = {"deception.words": words, "data.label_names": 0, "data.folds": 0, "seed": seed}
        for number, (encoder, setting) in enumerate(_MODELS):
            if encoder not in flags.encoders or (encoder == "bert" and data.words != ENGLISH):
                continue
            fields = common | {"model.encoder": encoder} | ENCODERS[encoder]
            fields["model.restricted"] = encoder == "bert" and setting == settings.STRONG
            config = configs.load(fields | settings.SETTINGS[setting], dict(flags.overrides))
            job = cells.job(f"{name}: {encoder}, {setting}, seed {seed}", data.corpus, config)
            rare_rows = _RARE_ROWS[(number + seed + len(name)) % len(_RARE_ROWS)]
            yield Subject(job, encoder, rare_rows, data)


def truth(model: Model, texts: Sequence[str], line: tuple[str, ...]) -> Truth | None:
    """Edits with a regular expression and counts changed answers, sharing no code with the audit.

    A text's top words are its first 5% by attention, and at least two.
    """
    listed = re.compile(rf"(?<![a-z])({'|'.join(line)})(s?)(?![a-z])")
    if len(texts := [text for text in texts if listed.search(text)]) < _LEAST_KNOWN:
        return None
    partner, found = dict(zip(line, line[::-1], strict=True)), model.explain(texts)
    edits: list[Any] = [" ", lambda word: partner[word[1]] + word[2]][: len(line)]
    answers = (model.predict([listed.sub(edit, text) for text in texts]).best for edit in edits)
    flipped = max((np.flatnonzero(best != found.label) for best in answers), key=len)
    tokens, seen = found.tokens, 0
    for row in flipped:
        first, last = tokens.bounds[row : row + 2]
        top = first + np.argsort(-found.attention[first:last])[: max(2, (last - first) // 20)]
        spans = [word.span() for word in listed.finditer(texts[row])]
        seen += any(tokens.starts[n] < b and a < tokens.ends[n] for n in top for a, b in spans)
    return Truth(len(flipped) / len(texts), 2 * seen < len(flipped))
