"""A BERT checkpoint from the Hugging Face hub or a folder, as this project's parameters."""

import dataclasses
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from ml_collections import FrozenConfigDict

from das_jax.config.encoders import BERT_WINDOW
from das_jax.models.bert import Bert
from das_jax.support.errors import UserError
from das_jax.text.batches import batched
from das_jax.text.tokens import Tokenizer
from das_jax.text.word_pieces import WordPieces

_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_LAYER_PARTS = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "mix": "attention.output.dense",
    "mix_norm": "attention.output.LayerNorm",
    "inner": "intermediate.dense",
    "outer": "output.dense",
    "norm": "output.LayerNorm",
}
_SUPPORTED = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "layer_norm_eps": 1e-12,
}


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A BERT checkpoint's shape, tokenizer and weights."""

    shape: dict[str, int]  # The fields of the `model` section that the checkpoint decides.
    word_pieces: WordPieces
    params: dict[str, Any]  # The classifier's `vectors` and `encoder`.

    @property
    def module(self) -> Bert:
        """The encoder that the weights belong to, without dropout."""
        return Bert(FrozenConfigDict(self.shape | {"dropout": 0.0}))


def load(name: str, layers: int | None = None, window: int = BERT_WINDOW) -> Pretrained:
    """Loads a checkpoint by hub name or folder, keeping only its first `layers` if given."""
    config_path, tokenizer_path, weights_path = (_located(name, file) for file in _FILES)
    try:
        config = json.loads(config_path.read_bytes())
        for key, value in _SUPPORTED.items():
            if config.get(key, value) != value:
                raise UserError(f"{name} has {key} {config[key]!r}. Give a model with {value!r}.")
        if layers and layers > config["num_hidden_layers"]:
            raise UserError(
                f"{name} has {config['num_hidden_layers']} layers. Lower model.layers, or leave "
                "it out."
            )
        shape = {
            "width": config["hidden_size"],
            "hidden": config["intermediate_size"],
            "heads": config["num_attention_heads"],
            "layers": layers or config["num_hidden_layers"],
            "window": min(window, config["max_position_embeddings"] - 2),
        }
        word_pieces = WordPieces(tokenizer_path.read_text("utf-8"))
        arrays = safetensors.numpy.load_file(weights_path)
        return Pretrained(shape, word_pieces, _renamed(arrays, shape, word_pieces))
    except UserError:
        raise
    except Exception as error:  # tokenizers raises a bare Exception.
        raise UserError(
            f"{name} is damaged or is not a BERT model ({type(error).__name__}: {error}). Fetch "
            "it again, or give another."
        ) from error


def _located(name: str, file: str) -> Path:
    if (folder := Path(name).expanduser()).is_dir():
        if not (folder / file).is_file():
            raise UserError(f"{folder} has no {file}. A BERT folder holds {', '.join(_FILES)}.")
        return folder / file
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(name, file))
    except Exception as error:  # The hub's errors share no base with those of its HTTP client.
        raise UserError(
            f"{name} is no folder, and its {file} could not be fetched from the Hugging Face hub "
            f"({type(error).__name__}). Check the name; offline, give a folder with "
            f"{', '.join(_FILES)}."
        ) from error


def _renamed(
    arrays: dict[str, np.ndarray], shape: dict[str, int], word_pieces: WordPieces
) -> dict[str, Any]:
    # Older checkpoints have a prefix, and call a norm's parameters gamma and beta.
    stored = {
        re.sub(r"^bert\.", "", key).replace(".gamma", ".weight").replace(".beta", ".bias"): value
        for key, value in arrays.items()
    }

    def part(name: str) -> dict[str, np.ndarray]:
        weight = "scale" if name.endswith("LayerNorm") else "kernel"
        return {weight: stored[f"{name}.weight"].T, "bias": stored[f"{name}.bias"]}

    words, positions, segments = (
        stored[f"embeddings.{kind}_embeddings.weight"].astype(np.float32, copy=False)
        for kind in ("word", "position", "token_type")
    )
    vectors = np.pad(words[: len(word_pieces) - 1], ((1, 0), (0, 0)))
    opening, closing = word_pieces.frame
    encoder = {
        "frame": vectors[[opening, closing]],
        "positions": positions[: shape["window"] + 2] + segments[0],  # A text is one segment.
        "norm": part("embeddings.LayerNorm"),
    }
    for number in range(shape["layers"]):
        encoder[f"layers_{number}"] = {
            ours: part(f"encoder.layer.{number}.{theirs}") for ours, theirs in _LAYER_PARTS.items()
        }
        del encoder[f"layers_{number}"]["key"]["bias"]  # It cancels in the softmax.
    params = {"vectors": vectors, "encoder": encoder}
    return jax.tree.map(lambda leaf: np.ascontiguousarray(leaf, np.float32), params)


def embed(pretrained: Pretrained, texts: Sequence[str]) -> np.ndarray:
    """Sentence vectors of length 1: the mean state of each text's first window and its frame."""
    module, window = pretrained.module, pretrained.shape["window"]

    @jax.jit
    def mean_state(params: Any, vectors: jax.Array, mask: jax.Array) -> jax.Array:
        states = module.bind({"params": params}).every_layer(vectors, mask)[-1]
        real = jnp.arange(states.shape[1]) < mask.sum(axis=1, keepdims=True) + 2
        return (states * real[..., None]).sum(axis=1)

    inputs = pretrained.word_pieces.encode(texts, Tokenizer()(texts)).cut(window)
    encoder = jax.device_put(pretrained.params["encoder"])
    found = np.zeros((len(texts), pretrained.shape["width"]), np.float32)
    for slot, _, (pieces, mask, _) in batched(inputs):
        vectors = pretrained.params["vectors"][pieces[:, :window, 0]]
        found[slot.texts] = mean_state(encoder, vectors, mask[:, :window])[: len(slot.texts)]
    return found / np.linalg.norm(found, axis=1, keepdims=True)
