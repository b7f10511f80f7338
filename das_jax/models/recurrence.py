"""The LSTM's loop over time, with a backward pass that does as little as it can inside the loop."""

import functools

import jax
import jax.numpy as jnp

Direction = tuple[jax.Array, jax.Array]  # The input's share of the gates, and recurrent weights.

_UNROLLED = 4


def both_directions(ahead: Direction, back: Direction, mask: jax.Array) -> list[jax.Array]:
    """Gives each direction's states [T, B, H], for gates [T, B, 4H] and a mask [T, B]."""
    real = mask[..., None].astype(jnp.float32)
    if jax.default_backend() == "cpu":
        return [_states(False, 1, *ahead, real), _states(True, 1, *back, real)]
    # An accelerator's time goes into starting kernels, and one unrolled loop starts fewer.
    gates, real = jnp.stack([ahead[0], back[0][::-1]], 1), jnp.stack([real, real[::-1]], 1)
    together = jax.vmap(functools.partial(_states, False, _UNROLLED), (1, 0, 1), 1)
    states = together(gates, jnp.stack([ahead[1], back[1]]), real)
    return [states[:, 0], states[::-1, 1]]


def advance(gates: jax.Array, cell: jax.Array, real: jax.Array) -> tuple[jax.Array, jax.Array]:
    """One step of an LSTM: from gates [B, 4H] and the last cell to the next cell and state."""
    enter, forget, new, leave = jnp.split(gates, 4, axis=-1)
    # Zero on padding, so that the backward direction starts afresh at the last token.
    cell = (jax.nn.sigmoid(forget + 1) * cell + jax.nn.sigmoid(enter) * jnp.tanh(new)) * real
    return cell, (jax.nn.sigmoid(leave) * jnp.tanh(cell)).astype(gates.dtype)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _states(reverse: bool, unroll: int, *given: jax.Array) -> jax.Array:
    return _forward(reverse, unroll, *given)[0]


def _forward(
    reverse: bool, unroll: int, from_input: jax.Array, recurrent: jax.Array, real: jax.Array
) -> tuple[jax.Array, tuple]:
    def step(carry: tuple, inputs: tuple) -> tuple:
        gates = inputs[0] + carry[1] @ recurrent
        cell, state = advance(gates, carry[0], inputs[1])
        return (cell, state), (gates, carry[0], state)

    start = _zeros(from_input, recurrent)
    saved: tuple = jax.lax.scan(step, start, (from_input, real), None, reverse, unroll)[1]
    return saved[-1], (*saved, recurrent, real)


def _backward(reverse: bool, unroll: int, saved: tuple, by_state: jax.Array) -> tuple:
    """JAX's own would store a dozen arrays a step, and add up the weights' gradient in the loop."""
    gates, cells, states, recurrent, real = saved

    def step(carry: tuple, inputs: tuple) -> tuple:
        by_gates, by_cell, _ = jax.vjp(advance, *inputs[1:])[1]((carry[0], carry[1] + inputs[0]))
        return (by_cell, by_gates @ recurrent.T), by_gates

    start, inputs = _zeros(gates, recurrent), (by_state, gates, cells, real)
    by_gates: jax.Array = jax.lax.scan(step, start, inputs, None, not reverse, unroll)[1]
    read, fed = (states[1:], by_gates[:-1]) if reverse else (states[:-1], by_gates[1:])
    return by_gates, jnp.einsum("tbh,tbg->hg", read, fed), None


def _zeros(gates: jax.Array, recurrent: jax.Array) -> tuple[jax.Array, jax.Array]:
    state = jnp.zeros_like(gates[0, :, : len(recurrent)])
    return state.astype(jnp.float32), state  # The cell is a long sum, whatever the precision.


_states.defvjp(_forward, _backward)
