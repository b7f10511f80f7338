"""Texts a CPU-second: a model with the pretrained term, and its encoder in other runtimes.

python -m experiments.few_rows.speed MODEL FILE

MODEL must have all-MiniLM-L6-v2 as its encoder. The peers only encode; we also run the other terms.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import tokenizers

from das_jax.classifier.pretrained import choice
from das_jax.cli import process
from das_jax.config.encoders import SENTENCES_ENGLISH
from das_jax.inference import folder
from experiments import splits

_TEXTS, _REPEATS, _BATCH = 600, 3, 32
_ONNX = "Xenova/all-MiniLM-L6-v2"

Runner = Callable[[list[str]], Any]


def onnx(file: str) -> Runner:
    """Batches of like length, on one thread, where it wastes no CPU time on waiting."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(huggingface_hub.hf_hub_download(_ONNX, file), options)
    path = huggingface_hub.hf_hub_download(SENTENCES_ENGLISH, "tokenizer.json")
    tokenizer = tokenizers.Tokenizer.from_file(path)
    tokenizer.no_padding()

    def run(texts: list[str]) -> None:
        rows = sorted((found.ids for found in tokenizer.encode_batch(texts)), key=len)
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            ids = np.array([row + [0] * (len(batch[-1]) - len(row)) for row in batch])
            given = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
            session.run(None, given)

    return run


def main(model_path: str, file: str) -> None:
    import sentence_transformers
    import torch

    process.tune()
    torch.set_num_threads(1)
    model, texts = folder.load(model_path), [x.text for x in splits.read(Path(file))[:_TEXTS]]
    runners: dict[str, Runner] = {
        "das_jax": model.predict,
        "das_jax without the term": choice.without_term(model).predict,
        "sentence-transformers": sentence_transformers.SentenceTransformer(
            SENTENCES_ENGLISH
        ).encode,
        "ONNX Runtime, float32": onnx("onnx/model.onnx"),
        "ONNX Runtime, int8": onnx("onnx/model_quantized.onnx"),
    }
    for name, run in runners.items():
        rates = []
        for _ in range(1 + _REPEATS):  # The first compiles.
            start = time.process_time()
            run(texts)
            rates.append(len(texts) / (time.process_time() - start))
        print(f"{name}: {min(rates[1:]):,.0f} to {max(rates[1:]):,.0f} texts a CPU-second")


if __name__ == "__main__":
    main(*sys.argv[1:])
