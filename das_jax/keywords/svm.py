"""Keywords that tell labels apart: the largest weights of a linear SVM on words."""

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC

from das_jax.keywords import Source, holders
from das_jax.text.vocabulary import word_counts

_MOST_TOKENS = 3_000_000  # Of a larger corpus, a sample with every label is used.


def score(source: Source) -> scipy.sparse.csr_array:
    """Gives each word's weight for each label, or with one list its largest weight."""
    tokens, labels = source.tokens, source.label_numbers
    order = np.argsort(labels, kind="stable")
    firsts = np.unique(labels, return_index=True)[1]
    rows = np.union1d(firsts, order[:: 1 + len(tokens.ids) // _MOST_TOKENS])
    counts = word_counts(tokens.take(rows))
    common = np.flatnonzero((counts > 0).sum(axis=0) >= source.config.text.min_documents)
    count = len(source.examples.counts())
    weights = np.zeros((count, len(tokens.words)), np.float32)
    if len(common) and count > 1:
        values = TfidfTransformer(sublinear_tf=True).fit_transform(counts[:, common]).tocsr()
        values.indices, values.indptr = np.int32(values.indices), np.int32(values.indptr)
        # The primal solver draws no random numbers, so it may run beside the n-gram term's.
        svm = LinearSVC(C=0.1, class_weight="balanced", dual=False, tol=0.01)
        if source.examples.several:
            for label, own in enumerate(holders(source.examples)[:, rows].tocsr()):
                if 0 < own.nnz < len(rows):
                    weights[label, common] = svm.fit(values, own.toarray()).coef_[0]
        else:
            found = svm.fit(values, labels[rows]).coef_
            weights[:, common] = np.vstack([-found, found]) if count == 2 else found
    by_list = weights if source.config.keywords.per_label else weights.max(axis=0, keepdims=True)
    return scipy.sparse.csr_array(by_list.clip(0))
