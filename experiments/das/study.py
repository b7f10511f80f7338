"""The runs of one data set: which there are, and their results."""

import argparse
import dataclasses
import functools
from collections.abc import Iterable
from pathlib import Path

from das_jax import config as configs
from das_jax.classifier.model import Model
from das_jax.data import splits as product_splits
from das_jax.data.corpus import Corpus
from das_jax.inference import folder
from experiments import cells, scoring, splits, sweep
from experiments.das import settings

_MEDICAL_TOKENS = 64  # Where the authors cut the medical questions.


@dataclasses.dataclass
class Study:
    name: str
    flags: argparse.Namespace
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

    def jobs(self, method: str) -> list[sweep.Job]:
        setting, flags = settings.SETTINGS[method], self.flags
        fields = {"text.max_tokens": _MEDICAL_TOKENS} if self.task == 1 else {}
        config = configs.load(flags.preset, fields | dict(flags.overrides) | dict(setting.fields))
        config = configs.resolve(config, len(self.corpus.train))
        # Fewer rows get more epochs, or the comparison would be one of too little training.
        config.optim.epochs = round(config.optim.epochs / setting.share**0.5)
        seeds = flags.seeds if method in settings.MAIN else flags.other_seeds
        return [
            cells.job(
                f"{self.name}: {method}, seed {seed}",
                self._part(setting.share, seed),
                configs.load(config, {"seed": seed}),
                setting.baseline,
            )
            for seed in range(1 if setting.baseline else seeds)
        ]

    def runs(self, method: str) -> scoring.Runs:
        return [each.result["predictions"] for each in self.done[method]]

    def models(self, method: str) -> Iterable[Model]:
        return (folder.load(each.folder) for each in self.done[method])

    def path(self, result: str) -> Path:
        return self.flags.out / f"{result}-{self.name}"

    def _part(self, share: float, seed: int) -> Corpus:
        if share == 1:
            return self.corpus
        kept = product_splits.split(self.corpus.train, {"unused": 1 - share}, seed)["train"]
        return dataclasses.replace(self.corpus, train=kept)
