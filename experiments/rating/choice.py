"""The study of the DAS paper's Figure 7: people choose the most reasonable highlight."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binomtest

from das_jax.classifier.model import Model
from das_jax.data.examples import Example
from das_jax.support.errors import UserError
from experiments import highlights
from experiments.rating import study
from experiments.tables import Table

_LEAST_AGREEING = 3


def export(models: Mapping[str, Model], chosen: Sequence[Example], out: Path) -> None:
    """Every method explains the gold label, so that no wrong prediction gives one away."""
    texts = [example.text for example in chosen]
    shaded = [
        highlights.shaded(texts, model.explain(chosen, model.labels.numbers_of(chosen)))
        for model in models.values()
    ]
    rng = np.random.default_rng()  # Not seeded, or a rater could work the order out.
    orders = [rng.permutation(len(models)).tolist() for _ in chosen]
    cases = [
        {"label": example.label, "versions": [shaded[method][case] for method in order]}
        for case, (example, order) in enumerate(zip(chosen, orders, strict=True))
    ]
    key = {"methods": list(models), "orders": orders, "rows": [e.place for e in chosen]}
    study.write(out, "rating.html", key, cases)


def score(folder: Path, key: Mapping[str, Any], paths: Sequence[Path]) -> None:
    """Keeps a case when at least three raters, and more than half of all, choose one method."""
    orders, methods = np.array(key["orders"]), key["methods"]
    places = study.collect(key, paths, [len(methods)] * len(orders))
    chosen = np.where(places < 0, -1, orders[np.arange(len(orders)), places])
    votes = (chosen[..., None] == np.arange(len(methods))).sum(axis=0)
    needed = max(_LEAST_AGREEING, len(paths) // 2 + 1)
    wins = (votes >= needed).sum(axis=0).tolist()
    if not (kept := sum(wins)):
        raise UserError(f"On no case do {needed} of the {len(paths)} raters agree. Collect more.")
    rows = []
    for method, count in zip(methods, wins, strict=True):
        shares = count / kept, *binomtest(count, kept).proportion_ci(method="wilson")
        rows.append([method, count, *(round(100 * float(share), 1) for share in shares)])
    header = ["Method", "Cases won", "Share, %", "95% interval from", "to"]
    Table("The most reasonable highlights", header, rows).write(folder / "shares")
    header = ["Raters", "Cases", "Kept", "Rated by all", "Fleiss' kappa on those"]
    row = [len(paths), len(votes), kept, *study.agreement(chosen)]
    Table("Agreement", header, [row]).write(folder / "agreement")
