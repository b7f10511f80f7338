"""The rows without a label that the pretrained term learns from."""

import dataclasses

import numpy as np

from das_jax.classifier.prepare import Prepared
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Example, Examples
from das_jax.data.trained_rows import TrainedRows
from das_jax.pretrained.sentences import SentenceEncoder

_MOST_TOKENS = 200_000


def vectors(corpus: Corpus, data: Prepared, encoder: SentenceEncoder) -> np.ndarray | None:
    """Encodes the first distinct texts without a label, if there are any to use.

    A copy or near copy of a labelled row is left out, since that row may be scored.
    """
    most = data.config.pretrained.unlabelled_rows
    if (
        not (corpus.unlabelled and most)
        or corpus.several
        or data.preprocessor.impermissible.needs_masks
    ):
        return None
    examples = Examples.of([Example(text, "") for text in corpus.unlabelled])
    everything = corpus.train + corpus.valid + corpus.test
    labelled = dataclasses.replace(corpus, train=everything, valid_is_from_train=False)
    examples = examples[examples.distinct()]
    examples = examples[
        TrainedRows.of(labelled, data.config.data.near_copies).unseen(examples, None)
    ]
    texts = data.preprocessor([*examples[:most].texts])
    texts = texts.take(np.flatnonzero(texts.tokens.bounds[1:] <= _MOST_TOKENS))
    found = encoder.vectors(encoder.word_pieces.inputs(texts))
    return found[found.any(axis=1)] if found.any() else None
