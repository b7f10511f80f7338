"""A frozen encoder: a vector for each text of any length, and each word piece's share in it."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from ml_collections import FrozenConfigDict

from das_jax.models.bert import Arithmetic, Bert
from das_jax.pretrained import packing
from das_jax.support import parallel
from das_jax.text.batches import Inputs
from das_jax.text.word_pieces import WordPieces


class Reading(NamedTuple):
    """How a sentence model reads a text."""

    pooling: str = "mean"  # Or "cls".
    prompt: Sequence[int] = ()  # Its pieces, which follow [CLS] in every window.
    pools_prompt: bool = True


@functools.cache
def has_fast_bfloat16() -> bool:
    """Whether this is a CPU with bfloat16 products. Without them XLA is slower than in float32."""
    with contextlib.suppress(OSError):  # Only Linux has the file.
        return jax.default_backend() == "cpu" and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    return False


@dataclasses.dataclass(frozen=True, eq=False)
class SentenceEncoder:
    """A text's vector is the mean of its windows' pooled states, weighted by their lengths."""

    shape: dict[str, Any]
    word_pieces: WordPieces
    params: dict[str, Any]  # `vectors` and `encoder`.
    reading: Reading = dataclasses.field(default_factory=Reading)
    # Training keeps each text's vector here, by its pieces, so that folds encode nothing again.
    memory: dict[bytes, np.ndarray] | None = None

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return SentenceEncoder, (self.shape, self.word_pieces, self.params, self.reading)

    @property
    def weights(self) -> int:
        """The number of weights that each word piece is multiplied by."""
        return sum(leaf.size for leaf in jax.tree.leaves(self.params["encoder"]))

    def remembering(self, on: bool = True) -> "SentenceEncoder":
        """Gives the encoder with an empty `memory`, or with none."""
        return dataclasses.replace(self, memory={} if on else None)

    def vectors(self, inputs: Inputs) -> np.ndarray:
        """Gives vectors [texts, width] of length 1; zeros for a text with no piece."""
        if self.memory is None:
            return unit(self.pooled(inputs))[0]
        pieces = np.split(inputs.pieces, inputs.bounds[1:])[:-1]
        keys = [own.tobytes() for own in pieces]
        if new := {k: own for k, own in zip(keys, pieces, strict=True) if k not in self.memory}:
            bounds = np.cumsum([0, *map(len, new.values())])
            pooled = self.pooled(Inputs(np.concatenate([*new.values()]), bounds))
            self.memory.update(zip(new, unit(pooled)[0], strict=True))
        found = np.array([self.memory[key] for key in keys], np.float32)
        return found.reshape(len(keys), self.shape["width"])

    def pooled(self, inputs: Inputs, scale: float = 1) -> np.ndarray:
        """Gives pooled states [texts, width], with the texts' word vectors times `scale`."""
        return self._run(inputs, scale, None, False)[0]

    def attributed(
        self, inputs: Inputs, directions: np.ndarray, linearised: bool, scale: float = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Gives `pooled`, and gradient x input [pieces] of its product with `directions`."""
        return self._run(inputs, scale, directions.astype(np.float32), linearised)

    @functools.cached_property
    def _on_device(self) -> Any:
        def cast(path: Any, leaf: np.ndarray) -> np.ndarray:
            narrow = path[-1].key == "kernel" and has_fast_bfloat16()
            return leaf.astype(jnp.bfloat16 if narrow else np.float32)

        return jax.device_put(jax.tree.map_with_path(cast, self.params["encoder"]))

    def _run(
        self, inputs: Inputs, scale: float, directions: np.ndarray | None, linearised: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        (opening, closing), prompt = self.word_pieces.frame, self.reading.prompt
        most = self.shape["window"] - len(prompt)
        found = packing.windows(inputs, most, [opening, *prompt], closing)
        weights, texts = self._pooling_weights(found), found.texts[found.windows]
        scales = np.ones(len(found.ids), np.float32)
        scales[found.own] = scale
        config, params = FrozenConfigDict(self.shape | {"dropout": 0.0}), self._on_device
        encode = _compiled(Bert(config, Arithmetic(has_fast_bfloat16(), linearised)))
        pooled = np.zeros((len(inputs.bounds) - 1, self.shape["width"]), np.float32)
        relevance = np.zeros(len(found.ids) + 1, np.float32)

        def work(at: np.ndarray) -> tuple[np.ndarray, ...]:
            own = weights[at] * (at >= 0)
            words = self.params["vectors"][found.ids[at]].astype(np.float32)
            slopes = None if directions is None else directions[texts[at]] * own[..., None]
            layout = found.places[at], np.where(at < 0, -1, found.windows[at])
            states, slope = encode(params, words * scales[at][..., None], *layout, slopes)
            if slope is not None:
                relevance[at] = np.einsum("btd,btd->bt", slope, words)
            present, rows = np.unique(texts[at].ravel(), return_inverse=True)
            pooling = scipy.sparse.csr_array((own.ravel(), (rows, np.arange(at.size))))
            return present, pooling @ np.asarray(states).reshape(at.size, -1)

        # Two at a time, so that one is laid out while XLA works on the other.
        for present, sums in parallel.in_threads(work, packing.batches(found.lengths), threads=2):
            pooled[present] += sums
        return pooled, relevance[found.own]

    def _pooling_weights(self, found: packing.Windows) -> np.ndarray:
        """[positions]: the weight of each state in its text's vector."""
        pooling, prompt, pools_prompt = self.reading
        skipped = len(prompt) + 1 if prompt and not pools_prompt else 0
        counted = found.places == 0 if pooling == "cls" else found.places >= skipped
        shares = found.shares / np.bincount(found.windows, counted)
        return (counted * shares[found.windows]).astype(np.float32)


def unit(pooled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scales rows to length 1, and gives their lengths [rows, 1] too."""
    lengths = np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-12)
    return pooled / lengths, lengths


@functools.lru_cache(maxsize=8)
def _compiled(module: Bert) -> Callable[..., Any]:
    """Gives the states [B, T, D] of packed rows and, for `slopes` of those, the vectors' slopes."""

    @jax.default_matmul_precision("highest")  # An accelerator would otherwise round its products.
    def encode(
        params: Any, vectors: jax.Array, places: jax.Array, windows: jax.Array, slopes: Any
    ) -> tuple[jax.Array, jax.Array | None]:
        def last_states(x: jax.Array) -> jax.Array:
            together = windows[:, :, None] == windows[:, None]
            return module.bind({"params": params}).stack(x, places, together)[0][-1]

        if slopes is None:
            return last_states(vectors), None
        states, pull_back = jax.vjp(last_states, vectors)
        return states, pull_back(slopes)[0]

    return jax.jit(encode)
