"""A pretrained encoder from the Hugging Face hub or a folder, as this project's parameters."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from ml_collections import FrozenConfigDict

from das_jax.config.encoders import BERT_WINDOW
from das_jax.models.bert import Bert
from das_jax.pretrained import families, hub
from das_jax.pretrained.sentences import Reading, SentenceEncoder
from das_jax.support.errors import UserError
from das_jax.text.tokens import Tokenizer
from das_jax.text.word_pieces import WordPieces

# A mean over the root of the length is the mean, once the vector is scaled to length 1.
_POOLINGS = {
    **dict.fromkeys(("mean", "mean_tokens", "mean_sqrt_len_tokens"), "mean"),
    **dict.fromkeys(("cls", "cls_token"), "cls"),
}


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A checkpoint's shape, tokenizer and weights."""

    shape: dict[str, Any]  # The fields of the `model` section that the checkpoint decides.
    word_pieces: WordPieces
    params: dict[str, Any]  # The classifier's `vectors` and `encoder`.

    @property
    def module(self) -> Bert:
        """The encoder that the weights belong to, without dropout."""
        return Bert(FrozenConfigDict(self.shape | {"dropout": 0.0}))


def load(name: str, layers: int | None = None, window: int = BERT_WINDOW) -> Pretrained:
    """Loads a checkpoint by hub name or folder, keeping only its first `layers` if given."""
    checkpoint = hub.Checkpoint(name)
    with _named_if_damaged(name):
        return _load(checkpoint, layers, window)


def load_sentence_encoder(
    checkpoint: hub.Checkpoint, layers: int | None = None, prompt: str = ""
) -> SentenceEncoder:
    """Loads a checkpoint with the pooling, prompt and length that sentence-transformers gives it.

    A checkpoint that is no sentence model gets mean pooling. `prompt` replaces its own.
    """
    name = checkpoint.name

    def settings(file: str) -> Any:
        path = checkpoint.optional(file)
        return json.loads(path.read_bytes()) if path else {}

    with _named_if_damaged(name):
        pooling, general, own = {"pooling_mode": "mean"}, {}, {}
        for module in settings("modules.json"):
            if module["type"].endswith(".Pooling"):
                pooling = json.loads(checkpoint.file(f"{module['path']}/config.json").read_bytes())
                general = settings("config_sentence_transformers.json")
                own = settings("sentence_bert_config.json")
        prompt = prompt or general.get("prompts", {}).get(general.get("default_prompt_name"), "")
        mode = _pooling_mode(name, pooling)
        window = min(own.get("max_seq_length") or BERT_WINDOW + 2, BERT_WINDOW + 2) - 2
        found = _load(checkpoint, layers, window, own.get("do_lower_case", False))
    ids = found.word_pieces.ids(prompt.rstrip())
    if 2 * len(ids) > found.shape["window"]:
        raise UserError(
            f"The prompt fills most of what {name} can read. Shorten pretrained.prompt."
        )
    reading = Reading(mode, ids, bool(pooling.get("include_prompt", True)))
    # Rounded as the model folder stores them, so that saving changes no answer.
    params = jax.tree.map(lambda leaf: leaf.astype(np.float16), found.params)
    return SentenceEncoder(found.shape, found.word_pieces, params, reading)


def embed(pretrained: Pretrained, texts: Sequence[str]) -> np.ndarray:
    """Sentence vectors of length 1: the mean state of each text's first window and its frame."""
    encoder = SentenceEncoder(pretrained.shape, pretrained.word_pieces, pretrained.params)
    inputs = pretrained.word_pieces.encode(texts, Tokenizer()(texts))
    return encoder.vectors(inputs.cut(pretrained.shape["window"]))


def _pooling_mode(name: str, pooling: dict[str, Any]) -> str:
    """Older sentence models have a flag for each mode, and newer ones its name."""
    flags = [key.removeprefix("pooling_mode_") for key, on in pooling.items() if on is True]
    modes = pooling.get("pooling_mode") or [mode for mode in flags if mode != "include_prompt"]
    if (mode := modes if isinstance(modes, str) else "+".join(modes)) not in _POOLINGS:
        raise UserError(f"{name} pools by {mode}. Give a model with mean or [CLS] pooling.")
    return _POOLINGS[mode]


def _load(
    checkpoint: hub.Checkpoint, layers: int | None, window: int, lower_case: bool = False
) -> Pretrained:
    """The config is checked first, so that an unusable checkpoint costs no download."""
    config = json.loads(checkpoint.file(hub.CONFIG).read_bytes())
    shape = families.shape_of(checkpoint.name, config, layers, window)
    word_pieces = WordPieces(checkpoint.file(hub.TOKENIZER).read_text("utf-8"))
    if lower_case or word_pieces.loses_capitals:
        word_pieces = word_pieces.lower_cased()
    arrays = safetensors.numpy.load_file(checkpoint.file(hub.WEIGHTS))
    words, encoder = families.converted(arrays, shape)
    vectors = np.pad(words[: len(word_pieces) - 1], ((1, 0), (0, 0)))
    opening, closing = word_pieces.frame
    params = {"vectors": vectors, "encoder": encoder | {"frame": vectors[[opening, closing]]}}
    return Pretrained(shape, word_pieces, jax.tree.map(np.ascontiguousarray, params))


@contextlib.contextmanager
def _named_if_damaged(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # tokenizers raises a bare Exception.
        raise UserError(
            f"{name} is damaged or is not a text encoder ({type(error).__name__}: {error}). Fetch "
            "it again, or give another."
        ) from error
