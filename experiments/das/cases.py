"""Figures 1 and 8: the same texts under each method's attention, as a page."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from das_jax.data.examples import Example
from das_jax.support import files
from experiments import highlights, splits
from experiments.das.settings import AS, DAS
from experiments.das.study import Study

_CASES = 3


def _chosen(study: Study, contrast: bool) -> dict[str, list[Example]]:
    """Random texts. The paper shows a win of DAS over AS; here its losses stand beside its wins."""
    if study.flags.cases:
        return {"Given texts": splits.read(study.flags.cases)}
    test, order = study.corpus.test, np.random.default_rng(0).permutation(len(study.corpus.test))
    kinds = {"Drawn at random": np.ones(len(test), bool)}
    if contrast:
        das, supervised = (
            study.judge.gold == np.array(study.predictions(m)[0], object) for m in (DAS, AS)
        )
        for title, rows in ("DAS alone", das & ~supervised), ("AS alone", supervised & ~das):
            kinds[f"Of DAS and AS, {title} is right: {rows.sum()} test texts"] = rows
    return {title: [test[n] for n in order[rows[order]][:_CASES]] for title, rows in kinds.items()}


def page(title: str, methods: Sequence[str], study: Study, path: Path) -> None:
    models = {method: study.model(method) for method in methods}

    def rows(example: Example) -> Iterator[tuple[str, str, highlights.Shaded]]:
        for method, model in models.items():
            found = model.explain([example])
            yield (
                method,
                str(model.labels[found.label[0]]),
                highlights.shaded([example.text], found)[0],
            )

    sections = {
        heading: [
            {"label": str(example.label), "rows": list(rows(example))} for example in examples
        ]
        for heading, examples in _chosen(study, DAS in methods).items()
    }
    html = highlights.render("cases.html", title=f"{title}, {study.name}", sections=sections)
    files.write_text(path, html, 0o600)
    print(f"Wrote {path}")
