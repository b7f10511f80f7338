"""`das-jax train` on a sequence task: from a config to a finished run folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax import workdir
from das_jax.data.sequences import load_pairs
from das_jax.hosts import Hosts


def train(
    config: ConfigDict, held: workdir.RunFolder, say: Callable[[str], Any], hosts: Hosts
) -> Path:
    pairs = hosts.in_turn(lambda: load_pairs(config))
    config = configs.resolve(config, len(pairs.train))
    path = held.begin(config, pairs.fingerprint)

    from das_jax.fitting.translation import fit
    from das_jax.inference import folder
    from das_jax.reports.sequence_report import sequence_report

    if not hosts.leads:
        fit(pairs, config, path, hosts)
        return path
    sizes = f"train {len(pairs.train):,}, valid {len(pairs.valid):,}, test {len(pairs.test):,}"
    say(f"Data: {pairs.name}. Pairs: {sizes}.")
    model, history = fit(pairs, config, path, hosts)
    scores = {"valid": model.evaluate(pairs.valid), "test": model.evaluate(pairs.test)}
    report = sequence_report(pairs, config, model, history, scores)
    folder.save_translator(model, path / "model")
    workdir.finish(path, history, report, scores)

    for split, found in scores.items():
        line = f"token accuracy {found['accuracy']:.1%}, BLEU {100 * found['bleu']:.1f}"
        if found["attention_mass"] is not None:
            line += f", attention on aligned inputs {found['attention_mass']:.1%}"
        say(f"{split}{' (generated data)' * pairs.generated}: {line}.")
    say(f"Report: {(path / 'report.html').resolve()}")
    return path
