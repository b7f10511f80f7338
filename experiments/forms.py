"""Other forms of de-biased supervision in the default model, each against plain attention.

python -m experiments.forms --data=FOLDER --sets legal cmedtc banking77 movies
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from das_jax.models.attention import Attention, Pooling, attend, debiased
from das_jax.models.layers import masked_log_softmax
from das_jax.models.network import Network
from das_jax.support.errors import reported
from experiments import crossed
from experiments.crossed import Variant
from experiments.stacked import Form


class _Reformed(Pooling):
    """DAS with three switches. They are numbers, so that all its forms can share a stack."""

    @nn.compact
    def __call__(self, states: jax.Array, mask: jax.Array) -> Attention:
        own, shared = self.score(states, self.labels), self.shared_score(states)
        log_weights = masked_log_softmax(shared + own, mask[..., None])
        log_shares = nn.log_softmax(self.config.by_prior * self.config.log_prior)
        log_mean = nn.logsumexp(log_weights + log_shares, -1, keepdims=True)
        weights, mean = (
            jnp.where(self.config.in_log, x, jnp.exp(x)) for x in (log_weights, log_mean)
        )
        learned = self.config.learned * self.param("log_temperature", nn.initializers.zeros, ())
        scores = shared + debiased(weights, self.config.temperature * jnp.exp(learned), mean)
        return attend(states, scores, mask)._replace(supervised=shared + own)


class _Network(Network):
    def make_pooling(self) -> Pooling:
        return _Reformed(self.config, self.labels)


_DAS = {"model.pooling": "das"}
_FROM_SVM = {"keywords.method": "svm", "keywords.size": 100, "loss.supervision_weight": 5}


def reformed(fields: dict[str, Any], **switches: float) -> Variant:
    form = Form(_Network, {"in_log": 0, "by_prior": 0, "learned": 0} | switches)
    return Variant(_DAS | fields, form)


FORMS = {
    "plain attention": Variant({"model.pooling": "att"}),
    "AS": Variant({}),
    "AS, 100 SVM keywords, λ = 5": Variant(_FROM_SVM),
    "DAS": Variant(_DAS),
    "DAS, learned τ": reformed({}, learned=1),
    "DAS, mean weighted by the prior": reformed({}, by_prior=1),
    "DAS in log space, τ = 2": reformed({"model.temperature": 2}, in_log=1),
    "DAS, 100 SVM keywords, λ = 5": Variant(_DAS | _FROM_SVM),
}


def main(arguments: list[str] | None = None) -> None:
    crossed.compare("forms", FORMS, crossed.parser(__doc__, FORMS).parse_args(arguments))


if __name__ == "__main__":
    with reported():
        main()
