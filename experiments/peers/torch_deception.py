"""The deceptive classifiers in PyTorch, for their speed. They read the product's own token ids."""

import numpy as np
import torch
from torch import nn

from das_jax.cli import process

torch.set_flush_denormal(True)  # As XLA does.

Batch = tuple[torch.Tensor, ...]  # Ids, mask, impermissible tokens, labels.


class Network(nn.Module):
    def __init__(self, words: int, width: int, hidden: int) -> None:
        """With `hidden` 0 there is no LSTM."""
        super().__init__()
        self.vectors = nn.Embedding(words, width)
        self.lstm = nn.LSTM(width, hidden, batch_first=True, bidirectional=True) if hidden else None
        self.query, self.head = (nn.Linear(2 * hidden or width, size) for size in (1, 2))

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        states = self.vectors(ids)
        if self.lstm:  # Not packed, which is slower: in a sorted batch there is little padding.
            states = self.lstm(states)[0]
        weights = self.query(states)[..., 0].masked_fill(~mask, -1e9).softmax(1)
        return self.head((weights[:, None] @ states)[:, 0]), weights


class Trainer:
    def __init__(self, words: int, width: int, hidden: int) -> None:
        process.keep_freed_memory()  # As the product does.
        self.network = Network(words, width, hidden)
        self.optimiser = torch.optim.Adam(self.network.parameters(), fused=True)

    def step(self, batch: Batch) -> None:
        ids, mask, marked, labels = batch
        logits, weights = self.network(ids, mask)
        penalty = -torch.log1p(-(1 - 1e-6) * (weights * marked).sum(1).clamp(max=1)).mean()
        self.optimiser.zero_grad()
        (nn.functional.cross_entropy(logits, labels) + penalty).backward()
        self.optimiser.step()


def batches(
    ids: list[np.ndarray], marked: list[np.ndarray], labels: np.ndarray, size: int
) -> list[Batch]:
    """Sorted by length, so that each is padded no more than it must be."""
    order, found = np.argsort(list(map(len, ids))), []
    columns = ids, [np.ones(len(each), bool) for each in ids], marked
    for rows in np.split(order, range(size, len(order), size)):
        padded = (
            nn.utils.rnn.pad_sequence([torch.from_numpy(c[row]) for row in rows], batch_first=True)
            for c in columns
        )
        found.append((*padded, torch.from_numpy(labels[rows]).long()))
    return found
