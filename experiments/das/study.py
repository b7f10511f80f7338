"""The runs of one data set: which there are, and their results."""

import argparse
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from das_jax.classifier.model import Model
from das_jax.data import splits as product_splits
from das_jax.data.corpus import Corpus
from das_jax.inference import folder
from das_jax.text.tokens import Tokenizer
from das_jax.text.vocabulary import word_counts
from experiments import cells, runs, scoring, splits, sweep
from experiments.das import settings

_MEDICAL_TOKENS = 64  # Where the authors cut the medical questions.
_LEAST_SHARE = 0.05  # A word occurs in a label if this share of the label's training texts has it.


@dataclasses.dataclass(eq=False)
class Study:
    name: str
    flags: argparse.Namespace
    with_winners: bool = True  # Those that the preset has for this data set.
    done: dict[str, list[sweep.Done]] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def corpus(self) -> Corpus:
        return splits.load(self.flags.data, self.name)

    @functools.cached_property
    def judge(self) -> scoring.Judge:
        return scoring.Judge(self.corpus.test, self.corpus.train)

    @property
    def task(self) -> int | None:
        return settings.TASKS.get(self.name)

    @functools.cached_property
    def marked(self) -> Corpus | None:
        return runs.marked_texts(self.flags.data, self.name, self.corpus)

    @functools.cached_property
    def ranges(self) -> list[list[str]]:
        """Group `n` has the words that occur in `2**n` labels or more, and in under twice that."""
        tokens = Tokenizer()(self.corpus.train.texts)
        held, labels = word_counts(tokens) > 0, self.corpus.train.codes
        shares = (held[labels == label].mean(axis=0) for label in np.unique(labels))
        counts = np.sum([share >= _LEAST_SHARE for share in shares], axis=0).tolist()
        group = {
            w: n.bit_length() for w, n in zip(tokens.words, counts, strict=True) if w[0].isalpha()
        }
        return [[w for w in group if group[w] == n + 1] for n in range(max(group.values()))]

    def config(self, method: str, more: Mapping[str, Any]) -> ConfigDict:
        fields = {"text.max_tokens": _MEDICAL_TOKENS} if self.task == 1 else {}
        data = self.name if self.with_winners else ""
        return settings.config(data, method, self.flags, fields, more)

    def baseline(self, method: str) -> sweep.Job:
        name, kind = f"{self.name}: {method}", settings.SETTINGS[method].baseline
        return cells.job(name, self.corpus, self.config(method, {}), kind)

    def planned(self, method: str) -> Iterator[runs.Run]:
        share, flags = settings.SETTINGS[method].share, self.flags
        for seed in range(flags.seeds if method in settings.MAIN else flags.other_seeds):
            rows, name = len(self.corpus.train), f"{self.name}: {method}, seed {seed}"
            config = settings.for_share(self.config(method, {"seed": seed}), rows, share * rows)
            run = runs.Run(name, self._part(share, seed), config, self.marked, watched=self.ranges)
            yield run._replace(keeps_model=method in settings.MAIN and not seed)

    def trained(self, methods: Sequence[str]) -> list[str]:
        return [method for method in methods if method in self.done]

    def predictions(self, method: str) -> scoring.Runs:
        return [each.result["predictions"] for each in self.done[method]]

    def model(self, method: str) -> Model:
        return folder.load(self.done[method][0].folder)

    def path(self, result: str) -> Path:
        return self.flags.out / f"{result}-{self.name}"

    def _part(self, share: float, seed: int) -> Corpus:
        if share == 1:
            return self.corpus
        kept = product_splits.split(self.corpus.train, {"unused": 1 - share}, seed)["train"]
        return dataclasses.replace(self.corpus, train=kept)
