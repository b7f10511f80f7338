"""Text classification with de-biased attention supervision."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from das_jax.estimator import DASClassifier

__version__ = "0.7.3"
__all__ = ["DASClassifier"]


def __getattr__(name: str) -> Any:
    # On demand, so that `das-jax --help` does not wait for JAX and scikit-learn.
    if name == "DASClassifier":
        from das_jax.estimator import DASClassifier

        return DASClassifier
    raise AttributeError(f"module 'das_jax' has no attribute {name!r}")
