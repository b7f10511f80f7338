"""Fits the pretrained term's head: logistic regression on sentence vectors."""

import threading

import numpy as np
import scipy.optimize
import scipy.sparse
import scipy.special
import threadpoolctl

_PENALTY = 0.05  # On half the squared weights, for vectors of unit variance; C = 20.
_MOST_STEPS = 60
_ROUNDS, _SHARPENING = 3, 2
_LOGITS_AT_ONCE = 1 << 22
_LIMIT = threading.Lock()  # Limits that overlapped would not be undone.


def solve(
    vectors: np.ndarray,
    targets: scipy.sparse.csr_array,
    row_weights: np.ndarray,
    offsets: np.ndarray,
    several: bool,
) -> np.ndarray:
    """Finds weights [width, labels] for which `vectors @ weights + offsets` predicts `targets`.

    The loss is the softmax's cross-entropy, or with `several` labels a text each label's own.
    """
    shape, step = (vectors.shape[1], targets.shape[1]), _LOGITS_AT_ONCE // targets.shape[1]
    row_weights, offsets = row_weights.astype(np.float32)[:, None], offsets.astype(np.float32)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = np.float32(flat).reshape(shape)
        loss, gradient = _PENALTY / 2 * np.square(flat).sum(), _PENALTY * weights
        for start in range(0, len(vectors), step):
            rows = slice(start, start + step)
            logits, wanted = vectors[rows] @ weights + offsets, targets[rows].toarray()
            if several:
                losses = np.logaddexp(0, logits) - wanted * logits
                predicted = scipy.special.expit(logits)
            else:
                logs = scipy.special.log_softmax(logits, axis=1)
                losses, predicted = -logs * wanted, np.exp(logs)
            loss += (row_weights[rows] * losses).sum(dtype=np.float64)
            gradient += vectors[rows].T @ np.float32(row_weights[rows] * (predicted - wanted))
        return loss, np.float64(gradient).ravel()

    options = {"maxiter": _MOST_STEPS, "maxcor": 5, "ftol": 1e-4}
    start = np.zeros(shape).ravel()
    # NumPy and SciPy each have a pool of BLAS threads, and the two spin against each other.
    with _LIMIT, threadpoolctl.threadpool_limits(1, "blas"):
        found = scipy.optimize.minimize(
            objective, start, jac=True, method="L-BFGS-B", options=options
        )
    return np.float32(found.x).reshape(shape)


def self_trained(
    weights: np.ndarray,
    bias: np.ndarray,
    labelled: tuple[np.ndarray, scipy.sparse.csr_array, np.ndarray],
    unlabelled: np.ndarray,
) -> np.ndarray:
    """Refits a softmax head with its own sharpened answers as the `unlabelled` vectors' targets.

    `labelled` has the vectors, targets and row weights that `weights` were fitted to.
    """
    vectors, targets, row_weights = labelled
    vectors = np.concatenate([vectors, unlabelled])
    row_weights = np.append(row_weights, np.ones(len(unlabelled)))
    for _ in range(_ROUNDS):
        guessed = scipy.special.softmax(_SHARPENING * (unlabelled @ weights + bias), axis=1)
        both = scipy.sparse.vstack([targets, scipy.sparse.csr_array(guessed)], "csr")
        weights = solve(vectors, both, row_weights, np.log(row_weights @ both + 1e-3), False)
    return weights
