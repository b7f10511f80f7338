"""The LSTM's loop and its backward pass, on a CPU and on an accelerator, against a plain one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from das_jax.models.recurrence import advance, both_directions

MASK = np.arange(6)[:, None] < np.array([6, 3, 0])


def plain(ahead, back, mask):
    def states(gates, recurrent, places):
        cell = state = jnp.zeros((3, 2))
        found = {}
        for at in places:
            cell, state = advance(gates[at] + state @ recurrent, cell, mask[at][:, None])
            found[at] = state
        return jnp.stack([found[at] for at in range(6)])

    return [states(*ahead, range(6)), states(*back, range(5, -1, -1))]


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_states_and_gradients_equal_those_of_a_plain_loop(backend, monkeypatch):
    rng = np.random.default_rng(0)
    directions = [(rng.normal(size=(6, 3, 8)), rng.normal(size=(2, 8))) for _ in range(2)]
    weights = rng.normal(size=(2, 6, 3, 2))

    def with_gradients(run):
        def total(directions):
            states = jnp.stack(run(*directions, MASK))
            return (states * weights).sum(), states

        return jax.jit(jax.grad(total, has_aux=True))(directions)

    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    found, expected = with_gradients(both_directions), with_gradients(plain)
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-5), found, expected)
