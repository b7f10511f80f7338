"""The study of "Learning to Deceive": two questions about one model's highlights at a time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from das_jax.classifier.model import Model
from das_jax.data.examples import Example
from experiments import highlights
from experiments.rating import study
from experiments.tables import Table

_OPTIONS = (2, 4)  # No or yes; a rating from 1 to 4.


def export(
    models: Mapping[str, Model], chosen: Sequence[Example], out: Path, attribute: str
) -> None:
    """Each text goes to one model, so that no rater can compare two highlights of it."""
    # Not seeded, or a rater could work the order out.
    owners = np.random.default_rng().permutation(np.arange(len(chosen)) % len(models)).tolist()
    cases = []
    for example, owner in zip(chosen, owners, strict=True):
        model = list(models.values())[owner]
        found = model.explain([example])
        runs = highlights.shaded([example.text], found)[0]
        cases.append({"label": model.labels[found.label[0]], "runs": runs})
    key = {"methods": list(models), "owners": owners, "rows": [e.place for e in chosen]}
    study.write(out, "questions.html", key, cases, attribute=attribute)


def score(folder: Path, key: Mapping[str, Any], paths: Sequence[Path]) -> None:
    owners = np.array(key["owners"])
    answers = study.collect(key, paths, _OPTIONS * len(owners))
    influence, trust = answers[:, 0::2], answers[:, 1::2]
    rows = []
    for number, method in enumerate(key["methods"]):
        said, rated = (x[(owners == number) & (x >= 0)] for x in (influence, trust))
        share = round(100 * float(said.mean()), 1) if len(said) else None
        rating = round(1 + float(rated.mean()), 2) if len(rated) else None
        rows.append([method, len(said), share, len(rated), rating])
    header = ["Method", "Answers", "Saw an influence, %", "Ratings", "Mean rating, 1 to 4"]
    Table("What raters took from the highlights", header, rows).write(folder / "answers")
    header = ["Question", "Raters", "Rated by all", "Fleiss' kappa on those"]
    rows = [[n, len(paths), *study.agreement(x)] for n, x in enumerate((influence, trust), 1)]
    Table("Agreement", header, rows).write(folder / "agreement")
