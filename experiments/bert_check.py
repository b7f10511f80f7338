"""Our encoders against PyTorch's, layer by layer, on a padded batch. It needs the benchmark extra.

python -m experiments.bert_check google-bert/bert-base-chinese answerdotai/ModernBERT-base
python -m experiments.bert_check --references tests/pretrained/references
"""

import functools
import json
import shutil
import sys
import tempfile
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from das_jax import pretrained
from das_jax.config.encoders import FAMILIES
from das_jax.text import batches
from das_jax.text.tokens import Tokenizer

TEXTS = [
    "被告人于2014年3月25日持刀抢走一部手机，后被民警抓获。",
    "my card hasn't arrived, and it's been unbelievably long: what should i do?",
    "头痛",
]
# Longer than ModernBERT's local attention and MPNet's last bucket of distances.
LONG_TEXT = " ".join(["the man set fire to a barn, and sold a forged ticket to the shop."] * 8)
TOLERANCE = 1e-4
_TINY_TOKENIZER = Path(__file__).parent.parent / "tests/tiny_bert/tokenizer.json"


def our_states(name: str, texts: list[str] = TEXTS) -> tuple[np.ndarray, np.ndarray]:
    """[layers + 1, tokens, width] of all texts end to end, frames included; and the pieces' ids."""
    model = pretrained.load(name)
    inputs = model.word_pieces.encode(texts, Tokenizer()(texts))
    lengths = np.diff(inputs.bounds)
    slot = batches.Slot(np.arange(len(texts)), len(texts), lengths.max() + 3)
    at, mask = batches.positions(inputs.bounds, slot)
    vectors = model.params["vectors"][batches.padded(inputs.pieces)[at, 0]]
    run = jax.jit(functools.partial(model.module.apply, method="every_layer"))
    states = np.stack(run({"params": model.params["encoder"]}, vectors, mask))
    return states[:, np.arange(slot.length + 2) < lengths[:, None] + 2], inputs.pieces[:, 0] - 1


def pytorch_states(
    name: str, texts: list[str] = TEXTS, dtype: str = "float32"
) -> tuple[np.ndarray, np.ndarray]:
    import torch
    import transformers

    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)
    ids = [torch.tensor(row) for row in tokenizer(texts)["input_ids"]]
    real = torch.nn.utils.rnn.pad_sequence([row >= 0 for row in ids], batch_first=True)
    model = transformers.AutoModel.from_pretrained(name, dtype=getattr(torch, dtype)).eval()
    with torch.no_grad():
        padded = torch.nn.utils.rnn.pad_sequence(ids, batch_first=True)
        found = model(padded, attention_mask=real, output_hidden_states=True)
    states = torch.stack([*found.hidden_states[:-1], found.last_hidden_state])
    return states[:, real].numpy(), torch.cat([row[1:-1] for row in ids]).numpy()


def write_tiny(folder: Path, config: dict[str, Any], shapes: dict[str, list[int]]) -> Path:
    """Writes a checkpoint whose random weights are decided by their names."""
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    shutil.copy(_TINY_TOKENIZER, folder)
    weights = {}
    for name, shape in shapes.items():
        # Unlike a Generator, RandomState gives the same numbers in every version of NumPy.
        drawn = np.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.4, shape)
        weights[name] = (drawn + name.lower().endswith("norm.weight")).astype(np.float32)
    safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def write_references(folder: Path) -> None:
    """Stores, for each family, how to make a tiny copy and the last states that PyTorch gives."""
    import transformers

    sizes = {"vocab_size": 277, "max_position_embeddings": 256, "pad_token_id": 1}
    sizes |= {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 2}
    for family in FAMILIES:
        own: dict[str, Any] = {"hidden_dim" if family == "distilbert" else "intermediate_size": 12}
        if family == "modernbert":
            own |= dict.fromkeys(f"{x}_token_id" for x in ("bos", "eos", "cls", "sep"))
        config = transformers.AutoConfig.for_model(family, **sizes, **own)
        weights = transformers.AutoModel.from_config(config).state_dict()
        recipe = [config.to_diff_dict(), {name: [*x.shape] for name, x in weights.items()}]
        with tempfile.TemporaryDirectory() as scratch:
            tiny = write_tiny(Path(scratch, family), *recipe)
            states = pytorch_states(str(tiny), [LONG_TEXT, "a shop"])[0][-1]
        path = folder / f"{family}.safetensors"
        safetensors.numpy.save_file({"states": states}, path, {"recipe": json.dumps(recipe)})


def main(names: list[str]) -> None:
    if names[0] == "--references":
        return write_references(Path(names[1]))
    texts, failed = [*TEXTS, LONG_TEXT], []
    for name in names:
        (ours, our_ids), (theirs, their_ids) = our_states(name, texts), pytorch_states(name, texts)
        np.testing.assert_array_equal(our_ids, their_ids)
        gaps = np.abs(ours - theirs).max(axis=(1, 2))
        print(f"{name}: the largest gap by layer is {' '.join(f'{gap:.0e}' for gap in gaps)}")
        if not gaps[-1] <= TOLERANCE:
            exact = pytorch_states(name, texts, "float64")[0][-1]
            own, its = (np.abs(states[-1] - exact).max() for states in (ours, theirs))
            print(f"  Against float64, our last states are off by {own:.0e}, PyTorch's {its:.0e}.")
            failed.append(name)
    if failed:
        sys.exit(f"The last states of {', '.join(failed)} differ by more than {TOLERANCE}.")


if __name__ == "__main__":
    main(sys.argv[1:])
