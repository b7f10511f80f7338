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
# Arrays with one row an example. `weight` is 0 on padding rows, and any `row` numbers them among
# those of all hosts.
Batch = dict[str, Any]
Terms = dict[str, jax.Array]
Loss = Callable[[Params, Batch, jax.Array], Terms]  # One random key and one value a row.


class State(NamedTuple):
    step: Any
    params: Params
    optimiser: optax.OptState


class Tally(NamedTuple):
    """Sums over a batch's rows on all devices and hosts."""

    terms: Terms
    counts: Any  # Of its examples, and of the rows whose host asks to stop.


Step = Callable[..., tuple[State, Tally]]  # Of a state, a batch, and whether to ask to stop.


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
    loss: Loss,
    optimiser: optax.GradientTransformation,
    batch_size: int,
    seed: int,
    micro_batches: int = 1,
    every_host: bool = False,
) -> Step:
    def objective(params: Params, batch: Batch, keys: jax.Array) -> tuple[jax.Array, Terms]:
        terms = loss(params, batch, keys)
        sums = {name: jnp.dot(x, batch["weight"], precision="highest") for name, x in terms.items()}
        # Not the batch's own size: an example counts the same in a full batch and a short one.
        return sum(sums.values(), jnp.zeros(())) / batch_size, sums

    def step(state: State, batch: Batch) -> tuple[State, Tally]:
        def key_of(seed: jax.Array, row: jax.Array) -> jax.Array:
            return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), state.step), row)

        def differentiate(part: Batch) -> tuple[Params, Terms]:
            keys = jax.vmap(key_of)(part["seed"], part["row"])
            return jax.grad(objective, has_aux=True)(state.params, part, keys)

        counts = jnp.stack([batch["weight"].sum(), batch["stop"].sum()])
        found = _accumulated(differentiate, batch, micro_batches)
        (gradient, sums), counts = devices.total((found, counts))
        updates, moments = optimiser.update(gradient, state.optimiser, state.params)
        params = optax.apply_updates(state.params, updates)
        return State(state.step + 1, params, moments), Tally(sums, counts)

    parallel = devices.data_parallel(step, every_host)

    def numbered(state: State, batch: Batch, stop: bool = False) -> tuple[State, Tally]:
        # The seed is an input, so that runs of several seeds share one compiled step.
        rows = np.arange(len(batch["weight"]))
        added = {"row": rows, "seed": np.full_like(rows, seed), "stop": np.full_like(rows, stop)}
        return parallel(state, added | batch)

    return numbered


def _accumulated(function: Callable[[Batch], Any], batch: Batch, parts: int) -> Any:
    """The sum of `function` over parts of the batch, of which only one is in memory at a time."""
    rows = len(batch["weight"])
    size = -(-rows // parts)
    if size == rows:
        return function(batch)

    def cut(values: jax.Array) -> jax.Array:
        filled = jnp.pad(values, [(0, -rows % size), *[(0, 0)] * (values.ndim - 1)])
        return filled.reshape(-1, size, *values.shape[1:])

    def add(total: Any, part: Batch) -> tuple[Any, None]:
        return optax.tree.add(total, function(part)), None

    pieces = jax.tree.map(cut, batch)
    shapes = jax.eval_shape(function, jax.tree.map(lambda values: values[0], pieces))
    return jax.lax.scan(add, optax.tree.zeros_like(shapes), pieces)[0]
