"""Our BERT against PyTorch's, layer by layer, on a padded batch. It needs the benchmark extra.

python -m experiments.bert_check google-bert/bert-base-chinese google-bert/bert-base-uncased
"""

import functools
import sys

import jax
import numpy as np

from das_jax import pretrained
from das_jax.text import batches
from das_jax.text.tokens import Tokenizer

TEXTS = [
    "被告人于2014年3月25日持刀抢走一部手机，后被民警抓获。",
    "My card hasn't arrived, and it's been unbelievably long: what should I do?",
    "头痛",
]
TOLERANCE = 1e-4


def our_states(name: str) -> tuple[np.ndarray, np.ndarray]:
    """[layers + 1, tokens, width] of all texts end to end, frames included; and the pieces' ids."""
    model = pretrained.load(name)
    inputs = model.word_pieces.encode(TEXTS, Tokenizer()(TEXTS))
    lengths = np.diff(inputs.bounds)
    slot = batches.Slot(np.arange(len(TEXTS)), len(TEXTS), lengths.max() + 3)
    at, mask = batches.positions(inputs.bounds, slot)
    vectors = model.params["vectors"][batches.padded(inputs.pieces)[at, 0]]
    run = jax.jit(functools.partial(model.module.apply, method="every_layer"))
    real = np.arange(slot.length + 2) < lengths[:, None] + 2
    return np.stack(run({"params": model.params["encoder"]}, vectors, mask))[
        :, real
    ], inputs.pieces[:, 0] - 1


def pytorch_states(name: str) -> tuple[np.ndarray, np.ndarray]:
    import torch
    import transformers

    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)
    ids = [torch.tensor(row) for row in tokenizer(TEXTS)["input_ids"]]
    real = torch.nn.utils.rnn.pad_sequence([row >= 0 for row in ids], batch_first=True)
    model = transformers.BertModel.from_pretrained(name, add_pooling_layer=False).eval()
    with torch.no_grad():
        padded = torch.nn.utils.rnn.pad_sequence(ids, batch_first=True)
        states = model(padded, attention_mask=real, output_hidden_states=True).hidden_states
    return torch.stack(states)[:, real].numpy(), torch.cat([row[1:-1] for row in ids]).numpy()


def main(names: list[str]) -> None:
    for name in names:
        (ours, our_ids), (theirs, their_ids) = our_states(name), pytorch_states(name)
        np.testing.assert_array_equal(our_ids, their_ids)
        gaps = np.abs(ours - theirs).max(axis=(1, 2))
        print(f"{name}: the largest gap by layer is {' '.join(f'{gap:.0e}' for gap in gaps)}")
        if not gaps.max() <= TOLERANCE:
            sys.exit(f"That is above {TOLERANCE}.")


if __name__ == "__main__":
    main(sys.argv[1:])
