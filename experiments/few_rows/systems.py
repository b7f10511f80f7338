"""The systems of the learning curve. Each trains on a draw, and scores the test rows."""

import functools
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from das_jax import config as configs
from das_jax import pretrained
from das_jax.classifier import metrics
from das_jax.classifier.fit import fit
from das_jax.classifier.model import Model
from das_jax.classifier.prepare import prepare
from das_jax.classifier.pretrained import choice
from das_jax.data.corpus import split_loaded
from das_jax.data.examples import Example, Examples
from das_jax.data.loading import Loaded
from das_jax.pretrained import hub
from das_jax.text.tokens import Tokenizer
from experiments import accuracy, jobs, splits
from experiments.peers import svm

Scores = dict[str, dict[str, Any]]  # By column of the table.


class Draw(NamedTuple):
    train: list[Example]
    tuning: list[Example]  # Further labelled rows, which only the baselines get.
    test: list[Example]
    seed: int
    unlabelled: Sequence[str] = ()

    @property
    def texts(self) -> list[list[str]]:
        return [[example.text for example in part] for part in self[:3]]

    @property
    def encoder(self) -> str:
        return choice.usual_encoder(Tokenizer()(self.texts[0]))


def ours(draw: Draw, forced: bool = False) -> Scores:
    """The default model, and the same terms as they are calibrated without the pretrained one."""
    config = configs.load({"seed": draw.seed, "pretrained.enabled": forced or None})
    loaded = Loaded("draw", {"train": Examples.of(draw.train)}, {}, {}, unlabelled=draw.unlabelled)
    corpus = split_loaded(loaded, config)
    with mock.patch.object(choice, "judged", wraps=choice.judged) as judged:
        fitted = fit(corpus, prepare(corpus, config))
    plain = choice.without_term(fitted.model)
    if judged.called:
        plain = judged.call_args.args[-1].applied(plain)

    def scored(model: Model) -> dict[str, Any]:
        answers = model.predict(draw.test)
        names = [model.labels[number] for number in answers.best]
        right = np.equal(names, _labels(draw.test))[~answers.abstain]
        answered = {"answered": len(right) / len(names), "answered_right": int(right.sum())}
        return _scores(draw.test, names) | answered | {"answered_rows": len(right)}

    chosen = fitted.choice and fitted.choice._asdict()
    return {"default": scored(fitted.model) | {"choice": chosen}, "without the term": scored(plain)}


def earlier(draw: Draw, checkout: Path, folder: Path) -> Scores:
    """The default of another release, through its command line."""
    folder = folder.resolve()
    data, run = folder / "data", folder / "run"
    splits.write(data / "train.jsonl", draw.train)
    flags = f"--data={data}", f"--workdir={run}", f"--config.seed={draw.seed}"
    jobs.timed([*jobs.PRODUCT, *flags], checkout)
    predicted = accuracy.predicted("das_jax", run, draw.test, folder, checkout)
    return {checkout.name: _scores(draw.test, predicted)}


def ngram_svm(draw: Draw) -> Scores:
    vectorizers = svm.make_vectorizers(Tokenizer()(draw.texts[0]).chinese)
    fitted = [vectorizer.fit(draw.texts[0]) for vectorizer in vectorizers]
    features = [scipy.sparse.hstack([v.transform(x) for v in fitted], "csr") for x in draw.texts]
    options = {"class_weight": "balanced", "random_state": draw.seed}
    models = [LinearSVC(C=setting["cost"], **options) for setting in svm.SETTINGS]
    return {"SVM": _tuned(models, features, draw)}


def frozen(draw: Draw) -> Scores:
    """The vectors of sentence-transformers, which cuts at one window, and logistic regression."""
    encoder = _whole_encoder(draw.encoder).remembering()
    inputs = (encoder.word_pieces.encode(texts, Tokenizer()(texts)) for texts in draw.texts)
    features = [encoder.vectors(x.cut(encoder.shape["window"])) for x in inputs]
    return {"Frozen MiniLM": _tuned(_heads(), features, draw)}


def setfit(draw: Draw) -> Scores:
    """With its paper's 20 pairs of each kind a text. Its default, all pairs, takes far longer."""
    import datasets
    from setfit import SetFitModel, Trainer, TrainingArguments

    start = time.process_time()
    model = SetFitModel.from_pretrained(draw.encoder)
    rows = datasets.Dataset.from_dict({"text": draw.texts[0], "label": _labels(draw.train)})
    quiet = {"save_strategy": "no", "report_to": "none"}
    arguments = TrainingArguments(num_iterations=20, seed=draw.seed, **quiet)
    trainer = Trainer(model, arguments, rows)
    # With transformers 5, SetFit 1.2 would otherwise take 8 pairs a step, and not its own 16.
    trainer.st_trainer._train_batch_size = arguments.embedding_batch_size
    trainer.train()
    seconds = time.process_time() - start
    features = [model.encode(texts) for texts in draw.texts]
    return {"SetFit": _tuned(_heads(), features, draw) | {"cpu_seconds": seconds}}


def _heads() -> list[LogisticRegression]:
    return [
        LogisticRegression(C=cost, class_weight=weights, max_iter=200)
        for cost in (3, 10, 100)
        for weights in (None, "balanced")
    ]


@functools.cache
def _whole_encoder(name: str) -> Any:
    return pretrained.load_sentence_encoder(hub.Checkpoint(name))


def _labels(examples: Sequence[Example]) -> list[Any]:
    return [example.label for example in examples]


def _tuned(models: list[Any], features: list[Any], draw: Draw) -> dict[str, Any]:
    fitted = (model.fit(features[0], _labels(draw.train)) for model in models)
    best = max(fitted, key=lambda model: model.score(features[1], _labels(draw.tuning)))
    return _scores(draw.test, best.predict(features[2]))


def _scores(test: list[Example], predicted: Any) -> dict[str, Any]:
    found = metrics.classification_scores(_labels(test), list(map(str, predicted)), {})
    return {name: found[name] for name in ("accuracy", "macro_f1")}
