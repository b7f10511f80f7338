"""Captum's attributions, on a PyTorch network of the default model's size."""

import time

import torch
from captum.attr import FeatureAblation, LayerGradientXActivation, LayerIntegratedGradients
from torch import nn

from das_jax.audit.measures import SHARES
from das_jax.text.tokens import Tokenizer


class Network(nn.Module):
    """Untrained, since only its time is measured. It has no word parts and no n-gram term."""

    def __init__(self, words: int, labels: int, width: int) -> None:
        super().__init__()
        self.vectors = nn.Embedding(words, width)
        self.query, self.project = nn.Linear(width, 1), nn.Linear(width, labels)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        vectors = self.vectors(ids)
        return self.project((self.query(vectors).softmax(1) * vectors).sum(1))


def audit_seconds(texts: list[str], labels: int, width: int, one_out: float) -> float:
    """Six rankings and their deletion curves, extrapolated from every fifth text.

    As in the product, integrated gradients take 16 steps, and a share `one_out` of the texts is
    read once without each token.
    """
    tokens = Tokenizer()(texts[::5])
    network = Network(len(tokens.words), labels, width).requires_grad_(False)
    integrated = LayerIntegratedGradients(network, network.vectors)
    slopes = LayerGradientXActivation(network, network.vectors)
    start, tried = time.perf_counter(), round(one_out * len(tokens))
    for row, ids in enumerate(torch.from_numpy(tokens.ids).long().split(tokens.lengths.tolist())):
        target = int(network(ids[None]).argmax())
        ranked = [torch.rand(len(ids)) for _ in range(3)]  # Attention, evidence and chance.
        ranked.append(slopes.attribute(ids[None], target=target)[0].sum(-1))
        ranked.append(integrated.attribute(ids[None], target=target, n_steps=16)[0].sum(-1))
        if row < tried:
            ablation = FeatureAblation(network)
            ranked.append(
                ablation.attribute(ids[None], target=target, perturbations_per_eval=32)[0]
            )
        order = torch.stack(ranked).argsort(dim=1, descending=True)
        for share in SHARES:
            top = max(1, round(share * len(ids)))
            for kept in order[:, :top], order[:, top:]:
                if kept.numel():
                    network(ids[kept.sort().values]).softmax(1)
    return (time.perf_counter() - start) * len(texts) / len(tokens)
