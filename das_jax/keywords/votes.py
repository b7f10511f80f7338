"""For methods that rank the words of one text: which words may stand, and how texts vote."""

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from das_jax.text.tokens import Tokens, has_han
from das_jax.text.vocabulary import document_counts

_VOTES = 10
_TEXTS_TO_JUDGE_BY = 20


def candidates(tokens: Tokens) -> np.ndarray:
    """Marks the words that may be keywords: no stop word, very short word or number.

    A word that most texts hold counts as a stop word, which serves any language.
    """
    documents = document_counts(tokens)
    plausible = [
        len(word) >= (2 if has_han(word) else 3)
        and word[0].isalpha()
        and not any(map(str.isdigit, word))
        and word.partition("'")[0] not in ENGLISH_STOP_WORDS
        for word in tokens.words
    ]
    return np.array(plausible, bool) & (documents <= max(len(tokens) / 2, _TEXTS_TO_JUDGE_BY))


def votes(
    texts: np.ndarray, words: np.ndarray, merits: np.ndarray, shape: tuple[int, int]
) -> scipy.sparse.csr_array:
    """Gives each text's best words 1 / rank [texts, words]. Merits do not compare across texts."""
    order = np.lexsort((-merits, texts))
    texts, words = texts[order], words[order]
    ranks = 1 + np.arange(len(texts)) - np.searchsorted(texts, texts)
    best = ranks <= _VOTES
    return scipy.sparse.csr_array((1 / ranks[best], (texts[best], words[best])), shape)
