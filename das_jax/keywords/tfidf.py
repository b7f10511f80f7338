"""TF-IDF keywords (Equation 9 of the DAS paper)."""

import numpy as np
import scipy.sparse

from das_jax.keywords import Source
from das_jax.text.vocabulary import document_counts, word_counts


def score(source: Source) -> scipy.sparse.csr_array:
    """Sums count / length x log(texts / texts with the word) over each list's texts."""
    idf = np.log(len(source.tokens) / np.maximum(document_counts(source.tokens), 1))
    return source.summed(
        lambda _, part: (word_counts(part) * idf / np.maximum(part.lengths, 1)[:, None]).tocsr()
    )
