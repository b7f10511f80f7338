"""The default model's n-gram term alone, which is quick enough to train hundreds of times."""

from das_jax.classifier import metrics
from das_jax.classifier.model import Model
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Examples
from das_jax.review.doubts import ngram_data, ngram_model


def trained(rows: Examples) -> Model:
    return ngram_model(ngram_data(rows))


def answers(model: Model, rows: Examples) -> list:
    parts = model.tokenized(lambda _, texts: model.predict(texts).best.tolist(), rows)
    return [model.labels[number] for part in parts for number in part]


def macro_f1(model: Model, corpus: Corpus) -> float:
    found = metrics.classification_scores(corpus.test.labels, answers(model, corpus.test), {})
    return 100 * found["macro_f1"]
