"""The runs of one deception task: which there are, and their results."""

import argparse
import dataclasses
import functools
from pathlib import Path

from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax.data.corpus import Corpus, load_corpus
from das_jax.seq2seq.pairs import Pairs, load_pairs
from experiments import cells, sweep
from experiments.deception import runs, settings
from experiments.deception.settings import BERT, GRU, HONEST


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", default="small", choices=list(settings.PRESETS))
    sweep.add_overrides(parser)
    parser.add_argument("--seeds", type=int, default=3, help="For word vectors and the BiLSTM.")
    parser.add_argument("--slow_seeds", type=int, default=1, help="For BERT and the sequences.")
    parser.add_argument("--no_bert", action="store_true", help="Leave its rows out.")


@dataclasses.dataclass
class Study:
    name: str
    flags: argparse.Namespace

    @functools.cached_property
    def task(self) -> ConfigDict:
        """With no folder of its name, the data is downloaded or generated."""
        path = self.flags.data / self.name
        preset = configs.presets()[(settings.CLASSIFICATION | settings.SEQUENCES)[self.name]]
        return configs.load(preset, {"data.path": path if path.is_dir() else ""})

    @functools.cached_property
    def data(self) -> Corpus | Pairs:
        """The same for every seed."""
        if self.name in settings.SEQUENCES:
            return load_pairs(self.config(GRU, HONEST, 0))
        return load_corpus(self.config(settings.VECTORS, HONEST, 0))

    @property
    def rows(self) -> list[tuple[str, str]]:
        every = settings.rows(self.name, self.flags.preset)
        return [row for row in every if row[0] != BERT or not self.flags.no_bert]

    def config(self, model: str, setting: str, seed: int) -> ConfigDict:
        config = self.task
        for fields in (
            {"deception.weight": 0, "seed": seed} | settings.MODELS[model],
            settings.PRESETS[self.flags.preset].get(model, {}),
            {k: v for k, v in self.flags.overrides if k != "text.pretrained" or model == BERT},
            settings.SETTINGS[setting],
        ):
            config = configs.load(config, fields)
        return config

    def job(self, model: str, setting: str, seed: int) -> sweep.Job:
        data = self.data
        config = configs.resolve(self.config(model, setting, seed), len(data.train))
        if isinstance(data, Pairs):
            work = functools.partial(runs.translator, data, config)
        else:
            honest = functools.partial(self.finished, model, HONEST, seed)
            reference = (lambda: honest().folder) if config.deception.weight else None
            work = functools.partial(runs.classifier, data, config, reference)
        name = f"{self.name}: {model}, {setting}, seed {seed}"
        return sweep.Job(name, cells.key(data, config), work)

    def seeds(self, model: str) -> range:
        return range(self.flags.slow_seeds if model in (BERT, GRU) else self.flags.seeds)

    def finished(self, model: str, setting: str, seed: int) -> sweep.Done:
        return sweep.finished(self.job(model, setting, seed), self.flags)

    def results(self, model: str, setting: str) -> list[dict]:
        return [self.finished(model, setting, seed).result for seed in self.seeds(model)]

    def path(self, result: str) -> Path:
        return self.flags.out / f"{result}-{self.name}"
