"""report.html, for a run of a sequence task."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax.reports import plots, render
from das_jax.reports.origin import Origin
from das_jax.seq2seq.pairs import Pairs
from das_jax.seq2seq.translator import Translator
from das_jax.training.selection import History, best_epoch

_MAPS, _LONGEST = 4, 24


def sequence_report(
    pairs: Pairs,
    config: ConfigDict,
    model: Translator,
    history: History,
    scores: Mapping[str, Any],
    origin: Origin,
) -> str:
    """Renders the report of a finished run, with a few attention maps."""
    kept = best_epoch(history, config.optim.keep)
    curves = {
        "loss": ["train_prediction", "valid_loss"],
        "scores": ["valid_accuracy", "valid_attention_mass"],
    }
    shown = sorted(pairs.test[:200], key=lambda pair: abs(len(pair.source) - _LONGEST / 2))[:_MAPS]
    translations = model.translate([" ".join(pair.source) for pair in shown])
    return render(
        "sequences.html",
        origin=origin,
        pairs=pairs,
        config=configs.flatten(config),
        scores=scores,
        curves={name: plots.learning_curve(history, own, kept) for name, own in curves.items()},
        maps=list(zip(shown, translations, strict=True)),
    )
