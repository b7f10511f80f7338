"""AdaptKeyBERT (Priyanshu and Vijay 2022): the words whose sentence vector is nearest their text's.

The labels' names and any known keywords are the domain words of its zero-shot adaptation. Known
keywords also train its few-shot adaptation.
"""

import re
from collections.abc import Iterator

import flax.linen as nn
import jax
import numpy as np
import scipy.sparse

from das_jax import config as configs
from das_jax import pretrained
from das_jax.config.encoders import SENTENCES_ENGLISH, SENTENCES_MULTILINGUAL
from das_jax.keywords import Source, lists
from das_jax.keywords.votes import candidates, votes
from das_jax.support.errors import UserError
from das_jax.text.tokens import normalise
from das_jax.text.vocabulary import word_counts
from das_jax.training import loop
from das_jax.training.step import Batch, Params, Terms

_PIECES = 126  # These models were trained on 128, with [CLS] and [SEP].
_TEXTS, _TEXTS_A_LABEL = 2000, 20
_LEAST_SIMILARITY, _PULL = 0.8, 0.15
_STEPS, _PAIRS = 300, 64


def score(source: Source) -> scipy.sparse.csr_array:
    """Scores words [lists, words] by the votes of a sample of texts."""
    tokens, options = source.tokens, source.config.keywords
    labels = list(source.examples.counts())
    listed = lists.read_keywords(options.known, labels) if options.known else []
    known = sorted({normalise(keyword.word) for keyword in listed})
    english = 20 * sum(map(str.isascii, tokens.words)) > 19 * len(tokens.words)
    usual = SENTENCES_ENGLISH if english else SENTENCES_MULTILINGUAL
    model = pretrained.load(options.embedder or usual, window=_PIECES)

    rows, weights = _sample(source.label_numbers, source.config.seed)
    texts, words = word_counts(tokens.take(rows)).nonzero()
    allowed = candidates(tokens)[words]
    texts, (used, words) = texts[allowed], np.unique(words[allowed], return_inverse=True)
    spelled = [tokens.words[word] for word in used]
    names = [re.sub(r"[_\W]+", " ", str(label)) for label in labels]
    strings = [source.examples[row].text for row in rows], spelled, names, known
    vectors = pretrained.embed(model, [string for part in strings for string in part])
    of_texts, of_words, of_names, of_known = np.split(vectors, np.cumsum([*map(len, strings)])[:3])

    if options.known:
        is_known = np.isin(spelled, known)[words]
        if not is_known.any():
            raise UserError(
                f"No keyword of {options.known} is a word of the training texts. Check that the "
                "list belongs to this data."
            )
        pairs = texts, words, is_known
        of_words = few_shot(of_words, of_texts, of_known, pairs, source.config.seed)
    merits = zero_shot_cosines(of_words, of_texts, np.vstack([of_names, of_known]), texts, words)
    found = votes(texts, used[words], merits, (len(rows), len(tokens.words)))
    return (source.lists[:, rows] * weights).tocsr() @ found


def _sample(labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Some texts of each label, since embedding all takes long, and how many each stands for."""
    counts = np.bincount(labels)
    most = max(_TEXTS // len(counts), _TEXTS_A_LABEL)
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    rows = order[np.arange(len(order)) - np.searchsorted(labels[order], labels[order]) < most]
    return rows, np.maximum(counts / most, 1)[labels[rows]]


def zero_shot_cosines(
    of_words: np.ndarray,
    of_texts: np.ndarray,
    of_domain: np.ndarray,
    texts: np.ndarray,
    words: np.ndarray,
) -> np.ndarray:
    """Computes each (word, text) pair's cosine, after moving domain words towards the text.

    Text and domain vectors have length 1.
    """
    lengths = np.linalg.norm(of_words, axis=1)
    nearest = (of_words @ of_domain.T).max(axis=1) / lengths
    pull = np.where(nearest >= _LEAST_SIMILARITY, _PULL * nearest, 0)[words]
    # Of (1 - pull) word + pull text, without a vector for each pair.
    product, stay = (of_texts @ of_words.T)[texts, words], 1 - pull
    squared = (stay * lengths[words]) ** 2 + 2 * stay * pull * product + pull**2
    return (stay * product + pull) / np.sqrt(squared)


class DomainAttention(nn.Module):
    """Rebuilds a word's vector from those of the known keywords."""

    @nn.compact
    def __call__(self, words: jax.Array, known: jax.Array) -> jax.Array:
        """Maps word vectors [..., D] to mixtures of the `known` ones [K, D]."""
        inputs = (words, True), (known, False), (known, True)  # A key's bias would cancel.
        query, key, value = (nn.Dense(x.shape[-1], use_bias=biased)(x) for x, biased in inputs)
        return nn.softmax(query @ key.T / words.shape[-1] ** 0.5) @ value


def few_shot(
    of_words: np.ndarray,
    of_texts: np.ndarray,
    of_known: np.ndarray,
    pairs: tuple[np.ndarray, np.ndarray, np.ndarray],
    seed: int,
) -> np.ndarray:
    """Trains the attention so that a known keyword matches its texts and others stay as they are.

    `pairs` has a text, a word of it, and whether that word is a known keyword.
    """
    module, (texts, words, is_known) = DomainAttention(), pairs

    def batches(epoch: int) -> Iterator[Batch]:
        rng, known_pairs = np.random.default_rng(seed), np.flatnonzero(is_known)
        for _ in range(_STEPS):
            drawn = np.stack([rng.choice(known_pairs, _PAIRS), rng.choice(len(words), _PAIRS)], 1)
            weight = np.ones(_PAIRS, np.float32)
            yield {"word": of_words[words[drawn]], "text": of_texts[texts[drawn]], "weight": weight}

    def loss(params: Params, batch: Batch, keys: jax.Array) -> Terms:
        rebuilt = module.bind({"params": params})(batch["word"], jax.numpy.asarray(of_known))
        before, after = ((x * batch["text"]).sum(-1) for x in (batch["word"], rebuilt))
        return {"known": 2 * (1 - after[:, 0]) ** 2, "others": (before - after)[:, 1] ** 2}

    optim = configs.load(
        {"optim": {"epochs": 1, "learning_rate": 1e-2, "batch_size": _PAIRS}}
    ).optim
    start = jax.device_get(module.init(jax.random.key(seed), of_words[:1], of_known)["params"])
    task = loop.Task(loss, batches, lambda _: {}, _STEPS * _PAIRS, _STEPS)
    params, _ = loop.train(task, start, optim, seed, None)
    return (2 * of_words + np.asarray(module.apply({"params": params}, of_words, of_known))) / 3
