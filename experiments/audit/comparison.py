"""The default model's rankings beside ATT's and AS's attention, LIME and a linear SVM's weights."""

import argparse
import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from das_jax import config as configs
from das_jax.audit import faithfulness, measures
from das_jax.audit.deletion import Subject, affordable
from das_jax.classifier import calibration
from das_jax.classifier.held_out import HeldOut
from das_jax.classifier.model import Model
from das_jax.data.corpus import Corpus
from das_jax.inference import folder
from das_jax.text.phrases import Passages
from experiments import cells, splits, sweep
from experiments.tables import Table

# Without the n-gram term, so that their attention stands for the whole model.
_MODELS: dict[str, dict[str, Any]] = {
    "default": {},
    "ATT": {"model.pooling": "att", "ngrams.enabled": False},
    "AS": {"model.pooling": "as", "ngrams.enabled": False},
}
_BUDGET, _LIME_SAMPLES = 15_000_000, 500


def training_jobs(name: str, corpus: Corpus, flags: argparse.Namespace) -> dict[str, sweep.Job]:
    return {
        model: cells.job(f"{name}: {model}", corpus, configs.load(fields, dict(flags.overrides)))
        for model, fields in _MODELS.items()
    }


def job(name: str, corpus: Corpus, flags: argparse.Namespace) -> sweep.Job:
    """On the set's rationales.jsonl, or else on its test.jsonl, which must have rationales."""
    marked = flags.data / name / "rationales.jsonl"
    given = splits.read(marked if marked.exists() else marked.with_stem("test"), True)
    examples, trained = splits.sample(given, 1000, 0), training_jobs(name, corpus, flags)
    spans = Passages.of([example.rationale for example in examples])

    def work(_: Path) -> Table:
        models = {m: folder.load(sweep.finished(each, flags).folder) for m, each in trained.items()}
        models["Linear SVM"] = _term_alone(models["default"], corpus)
        rows = []
        for model, loaded in models.items():
            subject = Subject.of(loaded, examples)
            marks = spans.marks(subject.tokens)
            for ranking, weights in _rankings(model, subject, corpus, flags.no_lime):
                deleted, kept = measures.curves(subject, weights)
                precisions = measures.average_precision(weights, subject.tokens, marks)
                values = deleted[:, measures.SHARES.index(0.05)], deleted.mean(1), kept.mean(1)
                rows.append([model, ranking, len(kept), *map(_shown, (*values, precisions))])
        header = ["Model", "Ranking", "Texts", "Comprehensiveness at 5%", "Comprehensiveness"]
        return Table(f"Rankings, {name}", [*header, "Sufficiency", "Plausibility"], rows)

    key = [[each.key for each in trained.values()], [e[:2] for e in examples], flags.no_lime]
    return sweep.Job(f"{name}: rankings", [key, sweep.audit_version()], work)


def _shown(values: np.ndarray) -> str:
    return "{:.1f} ({:.1f} to {:.1f})".format(*measures.estimate(100 * values))


def _term_alone(model: Model, corpus: Corpus) -> Model:
    """The n-gram term is a linear SVM, and its evidence is its weights times its features."""
    logits = {"ngrams": model.terms["ngrams"].logits(model.preprocessor(corpus.valid))}
    gold, prior = model.labels.numbers_of(corpus.valid), [model.scales["ngrams"]]
    scales = {"network": 0.0} | calibration.fit_scales(model.rule, logits, gold, prior)
    return dataclasses.replace(model, scales=scales, gate=None)


def _rankings(
    model: str, subject: Subject, corpus: Corpus, no_lime: bool
) -> Iterator[tuple[str, np.ndarray]]:
    free = faithfulness.free_rankings(subject)
    if model != "default":
        yield (
            ("weights", free["evidence"])
            if model == "Linear SVM"
            else ("attention", free["attention"])
        )
        return
    valid = HeldOut(subject.model, *subject.model.preprocessor.corpus(corpus.valid))
    first = faithfulness.with_best_highlight(subject.model, [valid])[0]
    yield from ((n + " (shown first)" * (n == first.highlight), w) for n, w in free.items())
    gradients = subject.model.gradients(subject.texts, subject.explained.label)
    lengths = subject.tokens.lengths.astype(float)
    yield "gradient x input", gradients.times_input
    yield "integrated gradients", gradients.integrated
    within = functools.partial(affordable, subject.model, budget=_BUDGET, least=1)
    yield "leave one out", subject.leave_one_out(within(lengths**2))
    if not no_lime:
        texts = range(within(lengths * _LIME_SAMPLES / 2))
        yield "LIME", np.concatenate([_lime(subject, text) for text in texts])


def _lime(subject: Subject, text: int) -> np.ndarray:
    """LIME reads the words' numbers, so that it works on the model's own tokens."""
    from lime.lime_text import LimeTextExplainer

    places = subject.places(text)
    ids = subject.tokens.ids[places]

    def probabilities(samples: list[str]) -> np.ndarray:
        kept = (places[np.isin(ids, np.array(sample.split(), int))] for sample in samples)
        return -subject.drops((text, each) for each in kept)[:, None]

    explainer = LimeTextExplainer(feature_selection="none", random_state=0)
    distinct = " ".join(map(str, np.unique(ids)))
    found = explainer.explain_instance(distinct, probabilities, (0,), num_samples=_LIME_SAMPLES)
    weights = {int(word): weight for word, weight in found.as_list(0)}
    return np.array([weights[number] for number in ids.tolist()])
