"""The first values of the embedding table, from the training text or from a word2vec file."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from das_jax.support import files
from das_jax.support.errors import UserError
from das_jax.text.tokens import Tokens, normalise
from das_jax.text.vocabulary import Vocabulary, membership, word_counts

_WINDOW = 5
_LSA_TOKENS, _LSA_TEXTS = 4_000_000, 100_000  # Of a larger corpus, a sample gives the start.
_SPREAD = 0.5  # The standard deviation that every source is scaled to.


def _gensim(wanted_by: str) -> Any:
    try:
        from gensim import models  # Slow to import.
    except ModuleNotFoundError as error:
        raise UserError(
            f"{wanted_by} needs gensim, which comes only with Python 3.11 to 3.13. Use one of "
            "those, or --config.text.vectors=lsa, or a vectors file as text."
        ) from error
    return models


@dataclasses.dataclass(frozen=True)
class _Sentences:
    """The texts' known words, as often as gensim asks for them. It would cut a longer sentence."""

    tokens: Tokens
    vocabulary: Vocabulary
    longest: int

    def __iter__(self) -> Iterator[list[str]]:
        known = set(filter(self.vocabulary.number, self.tokens.words))
        for text in range(len(self.tokens)):
            words = [word for word in self.tokens.words_of(text) if word in known]
            yield from (words[at : at + self.longest] for at in range(0, len(words), self.longest))


def skipgram(tokens: Tokens, vocabulary: Vocabulary, width: int, seed: int) -> np.ndarray:
    """Trains word2vec vectors [vocabulary, width] with gensim."""
    models = _gensim("text.vectors=skipgram")
    sentences = _Sentences(tokens, vocabulary, models.word2vec.MAX_WORDS_IN_BATCH)
    table = np.zeros((len(vocabulary), width), np.float32)
    if any(sentences):
        epochs = int(np.clip(5e6 / len(tokens.ids), 3, 20))
        options = {"sg": 1, "window": _WINDOW, "min_count": 1, "sample": 2e-4, "seed": seed}
        # With more than one worker the result depends on timing.
        trained = models.Word2Vec(
            sentences, vector_size=width, epochs=epochs, workers=1, **options
        ).wv
        table[list(map(vocabulary.number, trained.index_to_key))] = trained.vectors
    return table


def lsa(tokens: Tokens, vocabulary: Vocabulary, width: int, seed: int) -> np.ndarray:
    """Latent semantic analysis: pieces that stand in the same texts get like vectors."""
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.utils.extmath import randomized_svd

    if (step := max(len(tokens.ids) / _LSA_TOKENS, len(tokens) / _LSA_TEXTS)) > 1:
        drawn = np.random.default_rng(seed).choice(
            len(tokens), math.ceil(len(tokens) / step), False
        )
        tokens = tokens.renumbered(np.sort(drawn))
    piece_ids = vocabulary.encode(tokens.words)[0]
    counts = word_counts(tokens) @ membership(piece_ids, len(vocabulary))
    weighted = TfidfTransformer(sublinear_tf=True).fit_transform(counts).T.tocsr()
    left, values, _ = randomized_svd(weighted, width, n_iter=2, random_state=seed)
    vectors = left * np.sqrt(values)
    table = np.zeros((len(vocabulary), width), np.float32)
    table[:, : len(values)] = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
    return table


def random(tokens: Tokens, vocabulary: Vocabulary, width: int, seed: int) -> np.ndarray:
    """Draws vectors [vocabulary, width] from a normal distribution."""
    return np.random.default_rng(seed).normal(size=(len(vocabulary), width)).astype(np.float32)


METHODS: dict[str, Callable[[Tokens, Vocabulary, int, int], np.ndarray]] = {
    "lsa": lsa,
    "skipgram": skipgram,
    "random": random,
}


def from_file(name: str, vocabulary: Vocabulary) -> np.ndarray:
    """Reads word2vec's text format, or its binary one if the name ends in .bin."""
    path = files.existing(name)
    found: dict[int, np.ndarray] = {}

    def keep(word: str, numbers: Any) -> None:
        if (row := vocabulary.number(normalise(word))) and row not in found:
            found[row] = np.array(numbers, np.float32)

    binary = _gensim("A .bin file").KeyedVectors if ".bin" in path.suffixes else None
    try:
        if binary:
            stored = binary.load_word2vec_format(path, binary=True, unicode_errors="replace")
            for word, vector in zip(stored.index_to_key, stored.vectors, strict=True):
                keep(word, vector)
        else:
            # Not gensim's reader: it trusts the row count, which published files get wrong.
            with files.open_text(path) as lines:
                for number, line in enumerate(lines):
                    word, _, numbers = line.partition(" ")
                    if number or len(numbers.split()) > 1:
                        keep(word, numbers.split())
        vectors = np.stack(list(found.values()))
    except (ValueError, EOFError) as error:
        raise UserError(
            f"{path} holds no word2vec vectors of one width for these texts' words. Each line "
            "must be a word and its numbers, separated by spaces; a binary file must end in .bin."
        ) from error
    table = np.zeros((len(vocabulary), vectors.shape[1]), np.float32)
    table[list(found)] = vectors
    return table


def standardised(table: np.ndarray) -> np.ndarray:
    """Centres and scales the vectors, so that one learning rate suits every source."""
    given = table.any(axis=1) & (np.arange(len(table)) > 0)
    result = np.zeros_like(table)
    if given.any():
        centred = table[given] - table[given].mean(axis=0)
        result[given] = centred * _SPREAD / (centred.std() + 1e-9)
    return result
