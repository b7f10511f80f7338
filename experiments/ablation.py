"""What each part of the default model is worth, on folds of train plus valid.

python -m experiments.ablation --data=FOLDER_OF_DATA_SETS
"""

from typing import Any

from das_jax.support.errors import reported
from experiments import crossed

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "no keyword supervision": {"model.pooling": "att"},
    "no word parts": {"text.subwords": False},
    "random word vectors": {"text.vectors": "random"},
    "no token dropout": {"optim.token_dropout": 0},
    "no feature dropout": {"model.dropout": 0},
    "no logit adjustment": {"loss.logit_adjustment": 0},
    "no label names": {"data.label_names": 0},
    "with DAS": {"model.pooling": "das"},
    "never a convolution": {"model.encoder": "embedding"},
    "always a convolution": {"model.encoder": "conv"},
}

_TERMS = {
    "no n-gram term": crossed.Row("default", "network"),
    "no network": crossed.Row("default", "ngrams"),
}


def main(arguments: list[str] | None = None) -> None:
    variants = {name: crossed.Variant(fields) for name, fields in VARIANTS.items()}
    flags = crossed.parser(__doc__, variants).parse_args(arguments)
    crossed.compare("ablation", variants, flags, _TERMS)


if __name__ == "__main__":
    with reported():
        main()
