"""The table of terms. A stored model names its terms, so a name must not change."""

import collections
import pkgutil
from typing import Any

from das_jax.classifier.term import Term


class _Table(collections.UserDict[str, Any]):
    """Imports a term when it is asked for, so that a model with no network never waits for JAX."""

    def __getitem__(self, name: str) -> type[Term]:
        kind = self.data[name]
        return pkgutil.resolve_name(kind) if isinstance(kind, str) else kind


TERMS = _Table(
    network="das_jax.classifier.network.term:NetworkTerm",
    ngrams="das_jax.classifier.ngrams.term:NgramTerm",
    pretrained="das_jax.classifier.pretrained.term:PretrainedTerm",
)
