"""The training step and its optimiser."""

import dataclasses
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
    """The step number, the parameters and the optimiser's state."""

    step: Any
    params: Params
    optimiser: optax.OptState


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Tally:
    """Sums over a batch's rows on all devices and hosts. One array, as each costs time to fetch."""

    names: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    values: Any  # The examples, the rows whose host asks to stop, and each named term.

    def read(self) -> tuple[int, bool, dict[str, float]]:
        """Fetches the number of examples, whether a host asks to stop, and each loss term's sum."""
        examples, stops, *terms = np.asarray(self.values).tolist()
        return int(examples), bool(stops), dict(zip(self.names, terms, strict=True))


Step = Callable[..., tuple[State, Tally]]  # Of a state, a batch, and whether to ask to stop.


def make_optimiser(
    config: ConfigDict, steps: int, shares: Mapping[str, float]
) -> optax.GradientTransformation:
    """Builds Adam. `shares` scales the learning rate of top-level parameters; 0 freezes one."""

    def adam(rate: float) -> optax.GradientTransformation:
        if not rate:
            return optax.set_to_zero()
        if config.schedule == "constant":
            return optax.adam(rate)
        if warm_up := steps // 20:  # With none, optax would log, and so set up the root logger.
            schedule = optax.warmup_cosine_decay_schedule(
                rate / 10, rate, warm_up, steps, rate / 50
            )
            return optax.adam(schedule)
        return optax.adam(optax.cosine_decay_schedule(rate, steps, 1 / 50))

    return optax.partition(
        {name: adam(config.learning_rate * share) for name, share in {"": 1, **shares}.items()},
        lambda params: {name: name if name in shares else "" for name in params},
    )


def initial_state(params: Params, optimiser: optax.GradientTransformation) -> State:
    """Builds the state before the first step."""
    return jax.device_get(State(np.int32(0), params, jax.jit(optimiser.init)(params)))


def row_keys(seeds: jax.Array, step: jax.Array, rows: jax.Array) -> jax.Array:
    """Derives one random key a row from its seed, the step, and its number in the whole batch."""

    def key_of(seed: jax.Array, row: jax.Array) -> jax.Array:
        return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), step), row)

    return jax.vmap(key_of)(seeds, rows)


def make_step(
    loss: Loss,
    optimiser: optax.GradientTransformation,
    batch_size: int,
    seed: int,
    micro_batches: int = 1,
    every_host: bool = False,
) -> Step:
    """Builds the jitted, data-parallel training step for a per-example `loss`."""

    def objective(params: Params, batch: Batch, keys: jax.Array) -> tuple[jax.Array, Terms]:
        terms = loss(params, batch, keys)
        sums = {name: jnp.dot(x, batch["weight"], precision="highest") for name, x in terms.items()}
        # Not the batch's own size: an example counts the same in a full batch and a short one.
        return sum(sums.values(), jnp.zeros(())) / batch_size, sums

    def step(state: State, batch: Batch) -> tuple[State, Tally]:
        def differentiate(part: Batch) -> tuple[Params, Terms]:
            keys = row_keys(part["added"][:, 0], state.step, part["added"][:, 1])
            return jax.grad(objective, has_aux=True)(state.params, part, keys)

        gradient, sums = _accumulated(differentiate, batch, micro_batches)
        values = jnp.stack([batch["weight"].sum(), batch["added"][:, 2].sum(), *sums.values()])
        gradient, tally = devices.total((gradient, Tally(tuple(sums), values)))
        updates, moments = optimiser.update(gradient, state.optimiser, state.params)
        params = optax.apply_updates(state.params, updates)
        return State(state.step + 1, params, moments), tally

    parallel = devices.data_parallel(step, every_host)

    def numbered(state: State, batch: Batch, stop: bool = False) -> tuple[State, Tally]:
        # The seed is an input, so that runs of several seeds share one compiled step.
        added = np.full((len(batch["weight"]), 3), (seed, 0, stop), np.int32)
        added[:, 1] = batch.get("row", np.arange(len(added)))
        return parallel(state, {k: v for k, v in batch.items() if k != "row"} | {"added": added})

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
