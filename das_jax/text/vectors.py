"""The first values of the embedding table, from the training text or from a word2vec file."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from das_jax.data.account import Tally
from das_jax.support import files
from das_jax.support.archives import DAMAGE, File
from das_jax.support.errors import UserError, tell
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
    """Reads word2vec's text format, or its binary one if the name has .bin; either may be .gz."""
    file, found = File(files.existing(name)), dict[int, np.ndarray]()
    skipped = Tally()
    entries = _binary_entries(file) if ".bin" in file.path.suffixes else _text_entries(file)
    head = list(itertools.islice(entries, 1000))
    widths = collections.Counter(len(numbers) for _, _, numbers in head if len(numbers))
    width = widths.most_common(1)[0][0] if widths else 0
    for place, word, numbers in itertools.chain(head, entries):
        row = vocabulary.number(normalise(word))
        try:
            # Converting every line would take most of the time, and few are needed.
            with np.errstate(over="ignore"):
                vector = np.array(numbers if row or place <= len(head) else numbers[:1], np.float32)
            sound = len(numbers) == width and np.isfinite(vector).all()
        except ValueError:
            sound = False
        if not sound:
            skipped.add(f"line {place}")
        elif row:
            found.setdefault(row, vector)
    if not found:
        raise UserError(
            f"{file} holds no word2vec vectors for these texts' words. Each line must be a word "
            "and its numbers, separated by spaces; a binary file must end in .bin."
        )
    if skipped.count:
        tell(
            f"{file}: lines that are not a word and {width} finite numbers are skipped: "
            f"{skipped.count:,} ({', '.join(skipped.first)})."
        )
    table = np.zeros((len(vocabulary), width), np.float32)
    table[list(found)] = list(found.values())
    return table


def _text_entries(file: File) -> Iterator[tuple[int, str, Any]]:
    """Not gensim's reader: it trusts the row count, which published files get wrong."""
    with files.open_text(file) as lines:
        for number, line in enumerate(lines, 1):
            word, _, numbers = line.replace("\t", " ").partition(" ")
            is_count = number == 1 and word.isdigit() and numbers.strip().isdigit()
            if line.strip() and not is_count:
                yield number, word, numbers.split()


def _binary_entries(file: File) -> Iterator[tuple[int, str, Any]]:
    load = _gensim("A .bin file").KeyedVectors.load_word2vec_format
    try:
        stored = load(file.path, binary=True, unicode_errors="replace")
    except (ValueError, *DAMAGE) as error:
        raise UserError(
            f"{file} is damaged or is not word2vec's binary format. Fetch it again."
        ) from error
    return zip(itertools.count(2), stored.index_to_key, stored.vectors)


def standardised(table: np.ndarray) -> np.ndarray:
    """Centres and scales the vectors, so that one learning rate suits every source."""
    given = table.any(axis=1) & (np.arange(len(table)) > 0)
    result = np.zeros_like(table)
    if given.any():
        centred = table[given] - table[given].mean(axis=0)
        result[given] = centred * _SPREAD / (centred.std() + 1e-9)
    return result
