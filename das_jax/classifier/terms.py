"""The table of terms. A stored model names its terms, so a name must not change."""

from das_jax.classifier.network.term import NetworkTerm
from das_jax.classifier.ngrams.term import NgramTerm
from das_jax.classifier.pretrained.term import PretrainedTerm
from das_jax.classifier.term import Term

TERMS: dict[str, type[Term]] = {
    "network": NetworkTerm,
    "ngrams": NgramTerm,
    "pretrained": PretrainedTerm,
}
