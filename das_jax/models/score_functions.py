"""Score functions: how well a state answers a query. Classifiers and the decoder share them."""

import flax.linen as nn
import jax
import jax.numpy as jnp


class Score(nn.Module):
    """The dot, scaled dot, bilinear or MLP score. `keys` is computed once for all queries."""

    function: str
    state_width: int
    query_width: int

    def setup(self) -> None:
        """Declares the weights that the function needs."""
        start, width = nn.initializers.lecun_normal(), self.query_width
        if self.function in ("bilinear", "mlp"):
            self.of_state = self.param("of_state", start, (self.state_width, width))
        if self.function == "mlp":
            self.of_query = self.param("of_query", start, (width, width))
            self.readout = self.param("readout", nn.initializers.normal(width**-0.5), width)

    def keys(self, states: jax.Array) -> jax.Array:
        """States [tokens, D] to keys [tokens, query width]."""
        if self.function in ("bilinear", "mlp"):
            return states @ self.of_state
        if self.state_width == self.query_width:
            return states
        # A product needs equal widths, so the two directions of an encoder are added.
        return states.reshape(len(states), -1, self.query_width).sum(axis=1)

    def __call__(self, keys: jax.Array, query: jax.Array) -> jax.Array:
        """Keys [tokens, query width] and one query to scores [tokens]."""
        if self.function == "mlp":
            return jnp.tanh(keys + query @ self.of_query) @ self.readout
        return keys @ (query * len(query) ** -0.5 if self.function == "scaled_dot" else query)
