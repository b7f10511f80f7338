"""A BiLSTM with DAS in PyTorch, at the shape and with the recipe of the paper's authors."""

import collections
import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

from das_jax import config as configs
from das_jax import keywords
from das_jax.cli import process
from das_jax.data.examples import Example
from das_jax.keywords import signal
from das_jax.text import vectors
from das_jax.text.tokens import Tokenizer
from das_jax.text.vocabulary import Vocabulary, build_vocabulary
from experiments.peers import Job, Predict, Rows

# The recipe; then the same model at its quickest, with a step size that suits a short budget.
SETTINGS = [
    {"buckets": False, "bfloat16": False, "rate": 1e-4},
    {"buckets": True, "bfloat16": True, "rate": 2e-3},
]
BATCH = 128
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

torch.set_flush_denormal(True)  # As XLA does; gradients that fade over padding are slow otherwise.
torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")  # As XLA does too.

Batch = tuple[list[int], torch.Tensor, list[torch.Tensor]]


class Network(nn.Module):
    def __init__(self, words: int, labels: int, width: int = 300, hidden: int = 256) -> None:
        super().__init__()
        self.vectors = nn.Embedding(words, width)
        self.encoder = nn.LSTM(width, hidden, 2, batch_first=True, bidirectional=True, dropout=0.4)
        self.queries = nn.Parameter(torch.zeros(labels, 2 * hidden))
        self.head = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        states = self.encoder(self.vectors(ids))[0].tanh()
        scores = (self.queries @ states.mT).float().masked_fill(~mask[:, None], -1e9)
        weights = scores.softmax(-1)  # [texts, labels, tokens]
        debiased = ((weights - weights.mean(1, keepdim=True)) / 0.05).softmax(-1)
        return self.head(debiased @ states)[..., 0].float(), weights


def loss_of(
    logits: torch.Tensor, weights: torch.Tensor, gold: torch.Tensor, signal: torch.Tensor
) -> torch.Tensor:
    own = weights[torch.arange(len(gold)), gold].clamp(0, 1)
    supervision = nn.functional.binary_cross_entropy(own, signal)
    return nn.functional.cross_entropy(logits, gold) + 0.15 * supervision


def _batches(columns: Sequence[list[np.ndarray]], longest: int, buckets: bool) -> Iterator[Batch]:
    """Rows, their mask, and each of the by-token `columns` padded."""
    lengths = [min(len(row), longest) for row in columns[0]]
    order = random.sample(range(len(lengths)), len(lengths))
    if buckets:
        order.sort(key=lambda row: lengths[row] // 16)
    groups = [order[start : start + BATCH] for start in range(0, len(order), BATCH)]
    for rows in random.sample(groups, len(groups)):
        size = -(-max(1, *(lengths[row] for row in rows)) // 16) * 16 if buckets else longest
        mask = torch.arange(size) < torch.tensor([lengths[row] for row in rows])[:, None]
        padded = [
            np.stack([np.pad(column[row][:size], (0, size - lengths[row])) for row in rows])
            for column in columns
        ]
        yield rows, mask, [torch.from_numpy(array) for array in padded]


def _ids(vocabulary: Vocabulary, texts: list[str]) -> list[np.ndarray]:
    tokens = Tokenizer()(texts)
    return np.split(vocabulary.encode(tokens.words)[0][tokens.ids, 0], tokens.bounds[1:-1])


class Trainer:
    def __init__(self, rows: Rows, buckets: bool, bfloat16: bool, rate: float) -> None:
        process.keep_freed_memory()  # As the product does; page faults took half of each step.
        tokens = Tokenizer()(rows.texts)
        self.buckets, self.bfloat16 = buckets, bfloat16
        self.longest = 512 if tokens.lengths.mean() > 64 else 64
        self.vocabulary = build_vocabulary(tokens, False, 2, 50_000)
        self.labels = list(collections.Counter(rows.labels))
        self.gold = torch.tensor([self.labels.index(label) for label in rows.labels])
        lists = configs.load({"keywords": {"size": 20, "per_label": True}})
        listed = keywords.select(tokens, list(map(Example, *rows)), lists)
        marked = signal.from_keywords(tokens, rows.labels, listed).astype(np.float32)
        self.columns = _ids(self.vocabulary, rows.texts), np.split(marked, tokens.bounds[1:-1])
        self.network = Network(len(self.vocabulary), len(self.labels))
        start = vectors.standardised(vectors.lsa(tokens, self.vocabulary, 300, 0))
        self.network.vectors.weight.data.copy_(torch.from_numpy(start))
        self.network, self.gold = self.network.to(DEVICE), self.gold.to(DEVICE)
        self.optimiser = torch.optim.Adam(self.network.parameters(), rate, fused=True)

    def epoch(self) -> Iterator[Batch]:
        self.network.train()
        return _batches(self.columns, self.longest, self.buckets)

    def step(self, batch: Batch) -> None:
        rows, (mask, ids, marked) = batch[0], (x.to(DEVICE) for x in (batch[1], *batch[2]))
        with torch.autocast(DEVICE, torch.bfloat16, enabled=self.bfloat16):
            logits, weights = self.network(ids, mask)
        loss = loss_of(logits, weights, self.gold[rows], marked)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        if DEVICE == "cuda":
            torch.cuda.synchronize()


def _predictor(
    network: Network, hashes: list[int], labels: list[str], longest: int, buckets: bool
) -> Predict:
    @torch.no_grad()
    def predict(texts: list[str]) -> list[str]:
        network.eval()
        best, ids = np.zeros(len(texts), int), _ids(Vocabulary(hashes, False), texts)
        for rows, mask, (padded,) in _batches([ids], longest, buckets):
            best[rows] = network(padded.to(DEVICE), mask.to(DEVICE))[0].argmax(1).cpu().numpy()
        return [labels[number] for number in best]

    return predict


def train(job: Job, buckets: bool, bfloat16: bool, rate: float) -> None:
    torch.manual_seed(job.seed)
    random.seed(job.seed)
    trainer = Trainer(job.train, buckets, bfloat16, rate)
    names = trainer.vocabulary.hashes, trainer.labels, trainer.longest, buckets
    (job.folder / "names.json").write_text(json.dumps(names))
    while not job.scores or not job.should_stop(patience=20):
        for batch in trainer.epoch():
            trainer.step(batch)
            if job.out_of_time():
                break
        if job.improved(_predictor(trainer.network, *names)(job.valid.texts)):
            safetensors.torch.save_model(trainer.network, str(job.folder / "weights"))


def load(folder: Path) -> Predict:
    pieces, labels, longest, buckets = json.loads((folder / "names.json").read_text())
    network = Network(len(pieces) + 1, len(labels))
    safetensors.torch.load_model(network, folder / "weights")
    return _predictor(network.to(DEVICE), pieces, labels, longest, buckets)
