"""What each part of the default model is worth, on folds of train plus valid.

python -m experiments.ablation --data=FOLDER_OF_DATA_SETS
"""

import dataclasses
import itertools
from typing import Any

from das_jax import config as configs
from das_jax.data.corpus import Corpus
from das_jax.support.errors import reported
from experiments import cells, scoring, splits, sweep
from experiments.tables import Table

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "no de-biasing (`labelwise`)": {"model.pooling": "labelwise"},
    "no label queries (`as`)": {"model.pooling": "as"},
    "no keyword supervision": {"loss.supervision_weight": 0},
    "no shared query": {"model.shared_query": False},
    "no label names": {"data.label_names": 0},
    "no convolution": {"model.encoder": "embedding"},
    "no word parts": {"text.subwords": False},
    "random word vectors": {"text.vectors": "random"},
    "no token dropout": {"optim.token_dropout": 0},
    "no logit adjustment": {"loss.logit_adjustment": 0},
}


def chosen_folds(corpus: Corpus, count: int, rows: int | None) -> list[Corpus]:
    folds = list(splits.folds(corpus.train + corpus.valid))[:count]
    if rows:
        return [dataclasses.replace(f, train=splits.sample(f.train, rows, 0)) for f in folds]
    return folds


def table(name: str, folds: list[Corpus], runs: dict[str, list[dict[str, Any]]]) -> Table:
    """`runs` has each variant's result on each fold."""
    judge = scoring.Judge([e for fold in folds for e in fold.test], folds[0].train, draws=500)

    def pooled(variant: str, part: str) -> scoring.Runs:
        return [[label for run in runs[variant] for label in run[part]]]

    whole, network = pooled("default", "predictions"), pooled("default", "network")
    rows: list[list[Any]] = [
        ["default", judge.spread(whole, "macro_f1"), judge.spread(network, "macro_f1")],
        ["no n-gram term", judge.difference(network, whole), None],
        ["no network", judge.difference(pooled("default", "term"), whole), None],
    ]
    for variant in list(runs)[1:]:
        changed = pooled(variant, "predictions"), pooled(variant, "network")
        rows.append([variant, *map(judge.difference, changed, (whole, network))])
    return Table(f"Macro-F1 and its changes, {name}", ["Variant", "Whole", "Network alone"], rows)


def main(arguments: list[str] | None = None) -> None:
    parser = sweep.parser(__doc__, ["legal", "cmedtc", "banking77"])
    parser.add_argument("--folds", type=int, default=2, help="How many of the five to run.")
    parser.add_argument("--rows", type=int, help="Train on only this many rows of each fold.")
    parser.add_argument("--variants", nargs="+", default=list(VARIANTS)[1:], choices=VARIANTS)
    flags = parser.parse_args(arguments)
    variants = list(dict.fromkeys(["default", *flags.variants]))
    corpora = {name: splits.load(flags.data, name) for name in flags.sets}
    folds = {
        name: chosen_folds(corpus, flags.folds, flags.rows) for name, corpus in corpora.items()
    }
    jobs = [
        cells.job(
            f"{name}: {variant}, fold {n}", fold, configs.load(VARIANTS[variant], {"seed": n})
        )
        for name in corpora
        for variant in variants
        for n, fold in enumerate(folds[name])
    ]
    done = (each.result for each in sweep.run(jobs, flags))
    for name, own in folds.items():
        runs = {variant: list(itertools.islice(done, len(own))) for variant in variants}
        table(name, own, runs).write(flags.out / f"ablation-{name}")


if __name__ == "__main__":
    with reported():
        main()
