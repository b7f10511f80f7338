"""The training step and its optimiser."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from das_jax.training import devices

Params = Any
Batch = dict[str, Any]  # Arrays with one row an example; `weight` is 0 on padding rows.
Terms = dict[str, jax.Array]
Loss = Callable[[Params, Batch, jax.Array], Terms]  # One random key and one value a row.


class State(NamedTuple):
    step: Any
    params: Params
    optimiser: optax.OptState


def make_optimiser(
    config: ConfigDict, steps: int, shares: Mapping[str, float]
) -> optax.GradientTransformation:
    """`shares` gives some of the top-level parameters a share of the step size; 0 freezes one."""

    def adam(rate: float) -> optax.GradientTransformation:
        if not rate:
            return optax.set_to_zero()
        if config.schedule == "constant":
            return optax.adam(rate)
        warm_up, end = steps // 20, rate / 50
        return optax.adam(optax.warmup_cosine_decay_schedule(rate / 10, rate, warm_up, steps, end))

    return optax.partition(
        {name: adam(config.learning_rate * share) for name, share in {"": 1, **shares}.items()},
        lambda params: {name: name if name in shares else "" for name in params},
    )


def initial_state(params: Params, optimiser: optax.GradientTransformation) -> State:
    return jax.device_get(State(np.int32(0), params, jax.jit(optimiser.init)(params)))


def make_step(
    loss: Loss, optimiser: optax.GradientTransformation, batch_size: int, seed: int
) -> Callable[[State, Batch], tuple[State, Terms]]:
    """The step gives the new state, and each term of the loss summed over the batch."""

    def objective(params: Params, batch: Batch, keys: jax.Array) -> tuple[jax.Array, Terms]:
        sums = {name: term @ batch["weight"] for name, term in loss(params, batch, keys).items()}
        # Not the batch's own size: an example counts the same in a full batch and a short one.
        return sum(sums.values(), jnp.zeros(())) / batch_size, sums

    def step(state: State, batch: Batch) -> tuple[State, Terms]:
        def key_of(seed: jax.Array, row: jax.Array) -> jax.Array:
            return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), state.step), row)

        keys = jax.vmap(key_of)(batch["seed"], batch["row"])
        gradient, sums = devices.total(jax.grad(objective, has_aux=True)(state.params, batch, keys))
        updates, moments = optimiser.update(gradient, state.optimiser, state.params)
        return State(state.step + 1, optax.apply_updates(state.params, updates), moments), sums

    parallel = devices.data_parallel(step)

    def numbered(state: State, batch: Batch) -> tuple[State, Terms]:
        # The seed is an input, so that runs of several seeds share one compiled step.
        rows = np.arange(len(batch["weight"]))
        return parallel(state, batch | {"row": rows, "seed": np.full_like(rows, seed)})

    return numbered
