"""Alignment heat maps, and the norms of the word vectors during training."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from das_jax.inference import folder
from das_jax.seq2seq.pairs import Pair, Pairs, tokens_of
from experiments.deception.settings import GRU, HONEST, STRONG, VECTORS, WEAK
from experiments.deception.study import Study

MAPS = {
    "original": (GRU, HONEST, 0),
    "manipulated": (GRU, STRONG, 0),
    "manipulated, another seed": (GRU, STRONG, 1),
}
NORMS = (HONEST, WEAK, STRONG)

_ENGLISH = "A young woman is reading a book in the park ."  # Made up, so that it can be shown.


def heat_maps(studies: Sequence[Study], path: Path) -> None:
    """One row a task: the same input under each model of `MAPS`, with known links outlined."""
    figure = Figure(figsize=(10, 3.1 * len(studies)), layout="constrained")
    panels = figure.subplots(len(studies), len(MAPS), squeeze=False)
    for row, study in zip(panels, studies, strict=True):
        pair = Pair(tokens_of(_ENGLISH), (), ())
        if isinstance(study.data, Pairs) and study.data.generated:
            pair = max(study.data.test, key=lambda each: len(each.source))
        text = " ".join(pair.source)
        for axes, (title, run) in zip(row, MAPS.items(), strict=True):
            (found,) = folder.load_translator(study.finished(*run).folder).translate([text])
            image = axes.imshow(found.attention, cmap="Blues", vmin=0, vmax=1, aspect="auto")
            for place, step in pair.links:
                axes.add_patch(Rectangle((place + 0.5, step - 0.5), 1, 1, fill=False, color="C1"))
            inputs, outputs = ["<s>", *text.split(), "</s>"], [*found.words, "</s>"]
            plain = {"fontsize": 7, "parse_math": False}
            axes.set_xticks(range(len(inputs)), inputs, rotation=90, **plain)
            steps = len(found.attention)
            axes.set_yticks(range(steps), outputs[:steps], **plain)
            axes.set_title(f"{study.name}: {title}", fontsize=10)
    figure.supxlabel("input", fontsize=10)
    figure.supylabel("output", fontsize=10)
    figure.colorbar(image, ax=panels, shrink=0.9 / len(studies), label="attention")
    figure.savefig(path, dpi=90)


def norms(study: Study, models: Sequence[str], path: Path) -> None:
    """The mean over seeds of the impermissible tokens' norm, as a multiple of the others'."""
    figure = Figure(figsize=(4.4 * len(models) + 0.6, 3.2), layout="constrained")
    for axes, model in zip(figure.subplots(1, len(models), sharey=True), models, strict=True):
        for setting, marker in zip(NORMS, "os^", strict=True):
            ratios = [
                [e["valid_impermissible_norm"] / e["valid_permissible_norm"] for e in r["history"]]
                for r in study.results(model, setting)
            ]
            epochs = min(map(len, ratios))
            means = np.mean([each[:epochs] for each in ratios], axis=0)
            axes.plot(range(1, epochs + 1), means, marker=marker, label=setting)
        axes.set(title=f"{study.name}: {model}", xlabel="epoch")
        axes.locator_params(axis="x", integer=True)
        axes.grid(alpha=0.25)
        if model == VECTORS:
            axes.set_ylabel("norm, impermissible / other tokens")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)
