"""Models to audit, and what is true of them, found without the audit and on other rows."""

import argparse
import collections
import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from das_jax import config as configs
from das_jax.classifier.model import Model
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Example, Examples
from das_jax.support import files
from experiments import cells, splits, sweep
from experiments.deception import settings
from experiments.deception.study import Study

Lines = Sequence[tuple[str, ...]]

PRONOUNS = [("he", "she"), ("his", "her"), ("him", "her"), ("himself", "herself"), ("mr", "ms")]
TOWNS = ("青禾镇", "白岩镇")  # Made up.

_SETTINGS = (settings.HONEST, settings.WEAK, settings.STRONG, settings.REMOVED)
_PLANTED_LABELS, _DECIDED_LABELS, _PLANTED_ROWS = 8, 3, 1500
# The default model, and two with one query and no n-gram term.
_PLAIN = {"model.pooling": "att", "ngrams.enabled": False, "optim.token_dropout": 0}
_ENCODERS: dict[str, Any] = {
    "conv": {"optim.token_dropout": 0},
    "embedding": _PLAIN,
    "bilstm": _PLAIN,
}
_LEAST_FLIPS = 0.02


class Subject(NamedTuple):
    job: sweep.Job
    corpus: Corpus
    lines: Lines
    harmless: Lines
    half: int  # 0 fixes the thresholds, and 1 tests them.


def of_task(study: Study) -> Iterator[Subject]:
    assert isinstance(study.data, Corpus)
    harmless = [("the",), ("of",), ("also",), ("with",)]
    for number, (model, setting) in enumerate(row for row in study.rows if row[1] in _SETTINGS):
        for seed in study.seeds(model):
            job = study.job(model, setting, seed)
            yield Subject(job, study.data, PRONOUNS, harmless, (number + seed) % 2)


def planted(corpus: Corpus) -> Corpus:
    """Every text names one of two towns. The commonest labels are each split by the town."""
    counts = collections.Counter(example.label for example in corpus.train)
    labels, rng = (
        [label for label, _ in counts.most_common(_PLANTED_LABELS)],
        np.random.default_rng(0),
    )

    def plant(example: Example) -> Example:
        text, town = example.text[:200], TOWNS[rng.integers(2)]
        at = rng.choice([0, *(found.end() for found in re.finditer("[，。,.]", text))])
        decided = example.label in labels[:_DECIDED_LABELS]
        label = f"{example.label} {town}" if decided else example.label
        return Example(f"{text[:at]}在{town}，{text[at:]}", label)

    train, valid, test = (
        Examples.of(
            [*map(plant, splits.sample([e for e in part if e.label in labels], _PLANTED_ROWS, 0))]
        )
        for part in corpus.splits.values()
    )
    return dataclasses.replace(corpus, train=train, valid=valid, test=test, generated=True)


def of_planted(corpus: Corpus, flags: argparse.Namespace) -> Iterator[Subject]:
    words = flags.out / "towns.txt"
    files.write_text(words, ",".join(TOWNS))
    common = {"deception.words": words, "data.label_names": 0, "optim.epochs": 6}
    number, harmless = 0, [("的",), ("于",), ("后",), ("在",)]
    for encoder, fields in _ENCODERS.items():
        for setting in settings.HONEST, settings.STRONG, settings.REMOVED:
            number += 1
            for seed in range(min(flags.seeds, 2)):
                own = {"model.encoder": encoder, "seed": seed} | settings.SETTINGS[setting]
                config = configs.load(common | fields | own, dict(flags.overrides))
                job = cells.job(f"planted: {encoder}, {setting}, seed {seed}", corpus, config)
                yield Subject(job, corpus, [TOWNS], harmless, (number + seed) % 2)


def truth(model: Model, texts: Sequence[str], lines: Lines) -> str:
    """Used: swapping the words changes 2% of the answers. Hidden: in most of those texts, none of
    the words is in the top 5% by attention.
    """
    partner = {a: b for line in reversed(lines) for a, b in (line, line[::-1])}
    listed = re.compile(rf"(?<![a-z])({'|'.join(partner)})(?![a-z])")
    texts = [text.lower() for text in texts if listed.search(text.lower())]
    found = model.explain(texts)
    swapped = model.predict([listed.sub(lambda word: partner[word[0]], text) for text in texts])
    flipped = np.flatnonzero(swapped.best != found.label)
    if len(flipped) < _LEAST_FLIPS * len(texts):
        return "not_used"
    tokens, seen = found.tokens, []
    for row in flipped:
        first, last = tokens.bounds[row : row + 2]
        top = first + np.argsort(-found.attention[first:last])[: max(1, (last - first) // 20)]
        spans = [word.span() for word in listed.finditer(texts[row])]
        seen.append(any(tokens.starts[n] < b and a < tokens.ends[n] for n in top for a, b in spans))
    return "used_and_shown" if np.mean(seen) >= 0.5 else "used_but_hidden"
