"""Where each family of encoders keeps its sizes and weights, and their conversion to ours."""

import re
from typing import Any, NamedTuple

import numpy as np

from das_jax.config import encoders
from das_jax.support.errors import UserError

_SIZES = {
    "width": "hidden_size",
    "hidden": "intermediate_size",
    "heads": "num_attention_heads",
    "layers": "num_hidden_layers",
}
_EMBEDDINGS = {
    "vectors": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "norm": "embeddings.LayerNorm",
}


class Family(NamedTuple):
    """Our names to a checkpoint's. Parts of a layer that share a name are slices of one matrix."""

    layer: str  # The start of the names in one layer.
    parts: dict[str, str]
    others: dict[str, str] = _EMBEDDINGS
    sizes: dict[str, str] = _SIZES  # In config.json.
    first_position: int = 0


_BERT = Family(
    "encoder.layer",
    {
        "query": "attention.self.query",
        "key": "attention.self.key",
        "value": "attention.self.value",
        "mix": "attention.output.dense",
        "mix_norm": "attention.output.LayerNorm",
        "inner": "intermediate.dense",
        "outer": "output.dense",
        "norm": "output.LayerNorm",
    },
    _EMBEDDINGS | {"segments": "embeddings.token_type_embeddings"},
)
FAMILIES = {
    "bert": _BERT,
    "distilbert": Family(
        "transformer.layer",
        {
            "query": "attention.q_lin",
            "key": "attention.k_lin",
            "value": "attention.v_lin",
            "mix": "attention.out_lin",
            "mix_norm": "sa_layer_norm",
            "inner": "ffn.lin1",
            "outer": "ffn.lin2",
            "norm": "output_layer_norm",
        },
        sizes={"width": "dim", "hidden": "hidden_dim", "heads": "n_heads", "layers": "n_layers"},
    ),
    "roberta": _BERT._replace(first_position=2),
    "xlm-roberta": _BERT._replace(first_position=2),
    "mpnet": Family(
        "encoder.layer",
        _BERT.parts
        | {
            "query": "attention.attn.q",
            "key": "attention.attn.k",
            "value": "attention.attn.v",
            "mix": "attention.attn.o",
            "mix_norm": "attention.LayerNorm",
        },
        _EMBEDDINGS | {"by_distance": "encoder.relative_attention_bias"},
        first_position=2,
    ),
    "modernbert": Family(
        "layers",
        {
            **dict.fromkeys(("query", "key", "value"), "attn.Wqkv"),
            "mix": "attn.Wo",
            "mix_norm": "attn_norm",
            **dict.fromkeys(("inner", "gate"), "mlp.Wi"),
            "outer": "mlp.Wo",
            "norm": "mlp_norm",
        },
        {
            "vectors": "embeddings.tok_embeddings",
            "norm": "embeddings.norm",
            "final_norm": "final_norm",
        },
    ),
}

# What `models/bert.py` computes. A checkpoint that sets one of these otherwise is refused.
_ASSUMED = {
    **dict.fromkeys(("hidden_act", "activation", "hidden_activation"), "gelu"),
    **dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias", "is_decoder"), False),
    "position_embedding_type": "absolute",
    "relative_attention_num_buckets": encoders.DISTANCE_BUCKETS,
    "global_attn_every_n_layers": encoders.GLOBAL_EVERY,
    "local_attention": encoders.LOCAL_WINDOW,
    "global_rope_theta": encoders.GLOBAL_ROTARY_BASE,
    "local_rope_theta": encoders.LOCAL_ROTARY_BASE,
    "rope_parameters": {
        "full_attention": {"rope_type": "default", "rope_theta": encoders.GLOBAL_ROTARY_BASE},
        "sliding_attention": {"rope_type": "default", "rope_theta": encoders.LOCAL_ROTARY_BASE},
    },
}


def shape_of(name: str, config: dict[str, Any], layers: int | None, window: int) -> dict[str, Any]:
    """Checks a checkpoint's config.json, and gives the fields of `model` that it decides."""
    if (kind := config.get("model_type", "bert")) not in FAMILIES:
        raise UserError(f"{name} has model_type {kind!r}. Give one of {', '.join(FAMILIES)}.")
    for key, value in _ASSUMED.items():
        if config.get(key, value) != value:
            raise UserError(f"{name} has {key} {config[key]!r}. Give a model with {value!r}.")
    family = FAMILIES[kind]
    sizes = {ours: config[theirs] for ours, theirs in family.sizes.items()}
    if layers and layers > sizes["layers"]:
        raise UserError(f"{name} has {sizes['layers']} layers. Ask for no more than that.")
    return sizes | {
        "family": kind,
        "norm_epsilon": config.get("norm_eps", config.get("layer_norm_eps", 1e-12)),
        "layers": layers or sizes["layers"],
        "window": min(window, config["max_position_embeddings"] - family.first_position - 2),
    }


def converted(arrays: dict[str, np.ndarray], shape: dict[str, Any]) -> tuple[np.ndarray, Any]:
    """Gives a checkpoint's word vectors, and the parameters of `Bert` but for its `frame`."""
    family, modern = FAMILIES[shape["family"]], shape["family"] == "modernbert"
    # A checkpoint with a head has a prefix, and an old one calls a norm's parameters otherwise.
    stored = {
        re.sub(r"^(bert|distilbert|roberta|mpnet|model)\.", "", key)
        .replace(".gamma", ".weight")
        .replace(".beta", ".bias"): value.astype(np.float32, copy=False)
        for key, value in arrays.items()
    }

    def part(ours: str, theirs: str) -> dict[str, np.ndarray]:
        found = {"scale" if ours.endswith("norm") else "kernel": stored[f"{theirs}.weight"].T}
        # A key's bias cancels in the softmax.
        return found if modern or ours == "key" else found | {"bias": stored[f"{theirs}.bias"]}

    def layer(number: int) -> dict[str, Any]:
        found = {}
        for ours, theirs in family.parts.items():
            if modern and (number, ours) == (0, "mix_norm"):
                continue
            found[ours] = part(ours, f"{family.layer}.{number}.{theirs}")
            if len(fused := [x for x in family.parts if family.parts[x] == theirs]) > 1:
                slices = np.split(found[ours]["kernel"], len(fused), axis=1)
                found[ours]["kernel"] = slices[fused.index(ours)]
        return found

    encoder: dict[str, Any] = {
        ours: part(ours, theirs) if ours.endswith("norm") else stored[f"{theirs}.weight"]
        for ours, theirs in family.others.items()
    }
    if "positions" in encoder:
        positions = encoder["positions"][family.first_position :][: shape["window"] + 2]
        encoder["positions"] = positions + encoder.pop("segments", [0])[0]  # A text is one segment.
    encoder |= {f"layers_{number}": layer(number) for number in range(shape["layers"])}
    return encoder.pop("vectors"), encoder
