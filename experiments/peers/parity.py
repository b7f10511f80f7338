"""Stores a tiny PyTorch DAS with its logits, loss and gradients, for a test without PyTorch.

python -m experiments.peers.parity tests/models/torch_das.safetensors
"""

import sys

import safetensors.torch
import torch

from experiments.peers.torch_das import Network, loss_of

_WORDS, _LABELS, _TEXTS, _TOKENS = 20, 4, 3, 9


def main(path: str) -> None:
    torch.manual_seed(0)
    network = Network(_WORDS, _LABELS, width=6, hidden=5).eval()
    for parameter in network.parameters():  # Queries start at zero, where the subtraction is idle.
        torch.nn.init.normal_(parameter, std=0.5)
    # A unit of the head that is on for all labels or for none leaves its bias with no gradient.
    torch.nn.init.normal_(network.head[0].bias, std=0.02)
    torch.nn.init.normal_(network.queries, std=2)
    ids, gold = torch.randint(1, _WORDS, (_TEXTS, _TOKENS)), torch.randperm(_LABELS)[:_TEXTS]
    signal = (torch.rand(ids.shape) < 0.3).float()
    logits, weights = network(ids, torch.ones_like(ids, dtype=torch.bool))
    loss = loss_of(logits, weights, gold, signal)
    loss.backward()
    arrays = {"ids": ids, "gold": gold, "signal": signal, "logits": logits, "loss": loss}
    for name, parameter in network.named_parameters():
        arrays |= {f"value/{name}": parameter, f"gradient/{name}": parameter.grad}
    safetensors.torch.save_file({k: x.detach().contiguous() for k, x in arrays.items()}, path)


if __name__ == "__main__":
    main(*sys.argv[1:])
