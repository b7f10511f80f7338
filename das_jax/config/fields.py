"""Every field of the config: its default, its meaning and its range."""

from das_jax.config.data_fields import DATA_FIELDS
from das_jax.config.field import Field
from das_jax.config.model_fields import MODEL_FIELDS

FIELDS = {
    "seed": Field(0, "Seeds the split, the vectors and training.", high=2**31 - 1),
    "reading": Field(
        "tuned",
        "Which reading of DAS fills the fields marked 'by reading'.",
        ("tuned", "released", "printed"),
    ),
    "fast": Field(
        False, "Train only the n-gram term: no network or pretrained encoder.", before=False
    ),
    **DATA_FIELDS,
    **MODEL_FIELDS,
    "abstain.target_accuracy": Field(
        0.95, "The accuracy that answered rows must be shown to reach.", low=0.01, high=0.9999
    ),
}
