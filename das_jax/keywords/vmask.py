"""VMask (Chen and Ji 2020): a classifier learns, for each word, whether to let it through."""

from collections.abc import Iterator

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from ml_collections import FrozenConfigDict

from das_jax import config as configs
from das_jax.keywords import Source
from das_jax.models import losses
from das_jax.models.layers import per_token
from das_jax.models.network import Network
from das_jax.text import vectors
from das_jax.text.vocabulary import build_vocabulary, word_counts
from das_jax.training import loop
from das_jax.training.epochs import Epochs, Lookup
from das_jax.training.step import Batch, Params, Terms

_LAST_BETA = 0.01
_LEAST_SHARE = 0.05  # Of a label's texts, that must hold a word for it to be that label's.


class Masked(nn.Module):
    """A classifier that reads its words through a learned random mask."""

    classifier: Network

    def setup(self) -> None:
        """Declares the layers that give a word's log-odds."""
        self.inner, self.outer = nn.Dense(self.classifier.config.width), nn.Dense(2)

    def odds(self, pieces: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The words' vectors, and the log-odds that each is let through."""
        words = self.classifier.embed(pieces)
        both = per_token(self.outer, jnp.tanh(per_token(self.inner, words)))
        return words, both[..., 1] - both[..., 0]

    def __call__(
        self, pieces: jax.Array, mask: jax.Array, keys: jax.Array
    ) -> tuple[jax.Array, ...]:
        """The logits under a sampled mask, and the mask's log-odds."""
        words, odds = self.odds(pieces)
        # The difference of two Gumbel draws is logistic.
        soft = nn.sigmoid(
            odds + jax.vmap(lambda key: jax.random.logistic(key, odds.shape[1:]))(keys)
        )
        through = soft + jax.lax.stop_gradient((soft > 0.5) - soft)
        return self.classifier.from_vectors(words * through[..., None], mask, keys).logits, odds


def negative_entropy(odds: jax.Array, mask: jax.Array) -> jax.Array:
    """Averages p ln p + (1 - p) ln(1 - p) over each text, which holds unneeded words at 1/2."""
    each = nn.sigmoid(odds) * nn.log_sigmoid(odds) + nn.sigmoid(-odds) * nn.log_sigmoid(-odds)
    return (each * mask).sum(1) / jnp.maximum(mask.sum(1), 1)


def importance(source: Source) -> np.ndarray:
    """Trains the mask, and gives each word's probability of passing it; 0 for rare words."""
    tokens, labels, seed = source.tokens, source.label_numbers, source.config.seed
    # Mean pooling, so that no attention can do the mask's work.
    own = {"model.pooling": "plain", "optim.token_dropout": 0}
    config, text = configs.resolve(configs.load(own), len(tokens)), source.config.text
    vocabulary = build_vocabulary(tokens, False, text.min_documents, text.max_vocabulary)
    pieces = vocabulary.encode(tokens.words)[0]
    classifier = Network(FrozenConfigDict(config.model), len(vocabulary), int(labels.max()) + 1)
    module = Masked(classifier)
    by_token = {"pieces": Lookup(pieces, tokens.ids)}
    epochs = Epochs(tokens.bounds, by_token, {"label": labels}, config.optim, seed)

    def batches(epoch: int) -> Iterator[Batch]:
        beta = np.float32(np.interp(epoch, [1, config.optim.epochs], [1, _LAST_BETA]))
        return (batch | {"beta": beta * batch["weight"]} for batch in epochs(epoch))

    def loss(params: Params, batch: Batch, keys: jax.Array) -> Terms:
        logits, odds = module.bind({"params": params})(batch["pieces"], batch["mask"], keys)
        return {
            "classification": losses.cross_entropy(logits, batch["label"]),
            "information": batch["beta"] * negative_entropy(odds, batch["mask"]),
        }

    key, nothing = jax.random.key(seed), (np.zeros((1, 1, 1), np.int32), np.ones((1, 1), bool))
    start = jax.device_get(jax.jit(module.init)(key, *nothing, key[None])["params"])
    table = vectors.lsa(tokens, vocabulary, config.model.width, seed)
    start["classifier"]["vectors"] = vectors.standardised(table)
    task = loop.Task(loss, batches, lambda _: {}, epochs.texts, epochs.steps)
    params, _ = loop.train(task, start, config.optim, seed, None)
    _, odds = module.bind({"params": params}).odds(jnp.asarray(pieces))
    return np.asarray(nn.sigmoid(odds)) * (pieces[:, 0] > 0)


def score(source: Source) -> scipy.sparse.csr_array:
    """Scores words [lists, words] by their `importance`, among those that a list's texts hold."""
    held = source.summed(lambda _, part: word_counts(part) > 0)
    shares = (held / source.lists.sum(axis=1)[:, None]).tocsr()
    eligible = shares > (_LEAST_SHARE if source.config.keywords.per_label else 0)
    return (eligible * importance(source)).tocsr()
