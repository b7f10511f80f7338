"""Every field of the config: its default, its meaning and its range."""

import dataclasses
import math
from typing import Any

from das_jax.config.encoders import BERT_WINDOW, ENCODER_DEFAULTS
from das_jax.support import limits


@dataclasses.dataclass(frozen=True)
class Field:
    """A config field. A default that is a type leaves the value for `resolve` to fill."""

    default: Any
    help: str
    choices: tuple[str, ...] = ()
    low: float = 0
    high: float = math.inf

    @property
    def type(self) -> type:
        """The type of the field's values."""
        return self.default if isinstance(self.default, type) else type(self.default)

    @property
    def allowed(self) -> str:
        """The valid values, in words for an error message."""
        if self.type in (int, float):
            kind = "a whole number" if self.type is int else "a number"
            top = "up" if self.high == math.inf else f"to {self.high}"
            return f"{kind} from {self.low} {top}"
        kinds = {bool: "true or false", str: "a string", tuple: "names separated by commas"}
        return "one of " + ", ".join(self.choices) if self.choices else kinds[self.type]


SEQUENCE_SOURCES = ("flip", "copy", "reverse", "en_de")
_TEXT_SOURCES = ("demo", "cail2018", "medical_dialogue", "gender", "sst_wiki", "occupation")

FIELDS = {
    "seed": Field(0, "Seeds the split, the vectors and training.", high=2**31 - 1),
    "reading": Field(
        "tuned",
        "Which reading of DAS fills the fields marked 'by reading'.",
        ("tuned", "released", "printed"),
    ),
    "data.path": Field("", "A file, or a folder with train, valid and test."),
    "data.source": Field(
        "none",
        "What to train on when there is no path. The last four make it a sequence task.",
        ("none", *_TEXT_SOURCES, *SEQUENCE_SOURCES),
    ),
    "data.text_columns": Field((), "The columns that hold the text; found by name if empty."),
    "data.label_column": Field("", "The column that holds the label; found by name if empty."),
    "data.encoding": Field("", "The files' encoding; detected if empty."),
    "data.min_label_count": Field(
        int, "Labels with fewer rows are dropped. By data: 100 in a download, else 1.", low=1
    ),
    "data.label_names": Field(
        int, "Copies of each label's name to train on. By reading.", high=100
    ),
    "data.keep_examples": Field(False, "Store the training texts, to show similar cases."),
    "text.dictionary": Field("", "A jieba user dictionary; it is stored with the model."),
    "text.max_tokens": Field(int, "Longer texts are cut, and counted. By encoder; 0 is no cut."),
    "text.min_documents": Field(3, "A word is stored only if this many texts hold it.", low=1),
    "text.max_vocabulary": Field(50_000, "The most words and word parts stored.", low=1),
    "text.subwords": Field(True, "Add the vectors of a word's characters or affixes to its own."),
    "text.vectors": Field(
        "lsa",
        "How word vectors are made from the training text; skipgram is gensim's word2vec.",
        ("lsa", "skipgram", "random"),
    ),
    "text.vectors_file": Field("", "A word2vec file to use instead; it sets model.width."),
    "text.pretrained": Field(
        "", "BERT's name on the Hugging Face hub, or its folder; by the texts' script if empty."
    ),
    "keywords.method": Field(
        "tfidf", "How keywords are found.", ("tfidf", "yake", "keybert", "vmask")
    ),
    "keywords.embedder": Field(
        "", "For keybert: a BERT sentence model's name or folder; by the texts' script if empty."
    ),
    "keywords.known": Field("", "For keybert: a list of known keywords, to adapt to the domain."),
    "keywords.per_label": Field(bool, "One list for each label, not one for all. By reading."),
    "keywords.size": Field(int, "Words in a list. By reading: 1000 in one, 20 a label.", low=1),
    "keywords.file": Field("", "An edited list from `das-jax keywords` to use instead."),
    "keywords.use_rationales": Field(False, "Supervise with a row's `rationale` spans, if any."),
    "model.encoder": Field("conv", "The encoder.", tuple(ENCODER_DEFAULTS)),
    "model.pooling": Field(
        "das", "The pooling; labelwise is w/o wb.", ("plain", "att", "as", "labelwise", "das")
    ),
    "model.width": Field(64, "The size of a word vector.", low=1, high=4096),
    "model.hidden": Field(
        128, "The size of an LSTM direction or a Transformer.", low=1, high=16384
    ),
    "model.layers": Field(int, "Encoder layers. By encoder: 1, or all of BERT's.", low=1, high=48),
    "model.heads": Field(4, "Transformer heads.", low=1, high=64),
    "model.window": Field(BERT_WINDOW, "BERT reads windows of this many word pieces.", low=1),
    "model.dropout": Field(
        float, "The share of features dropped in training. By encoder.", high=0.95
    ),
    "model.dropout_kind": Field(
        "channel", "channel drops the same features at every token.", ("channel", "element")
    ),
    "model.scores": Field(
        str,
        "Where attention scores take their tanh. By reading.",
        ("linear", "tanh_score", "tanh_states"),
    ),
    "model.score_function": Field(
        "dot", "How a query scores a state.", ("dot", "scaled_dot", "bilinear", "mlp")
    ),
    "model.restricted": Field(
        False, "BERT keeps impermissible tokens apart, and pools with [CLS]. Others ignore it."
    ),
    "model.temperature": Field(
        float, "Of the softmax after the subtraction. By reading.", low=1e-4
    ),
    "model.shared_query": Field(bool, "Add one query that all labels share. By reading."),
    "model.head": Field(str, "From pooled states to logits. By reading.", ("linear", "mlp")),
    "ngrams.enabled": Field(bool, "Add a linear n-gram term to the logits. By reading."),
    "ngrams.cost": Field(1.0, "The SVM cost C that the term is fitted with.", low=1e-6),
    "ngrams.max_weights": Field(8_000_000, "The most n-grams times labels stored.", low=10_000),
    "loss.classification": Field(
        "categorical", "binary_sum is the paper's Equation 8.", ("categorical", "binary_sum")
    ),
    "loss.supervision_weight": Field(float, "Lambda, on the supervision term. By reading."),
    "loss.supervision_reduction": Field(str, "Over tokens. By reading.", ("sum", "mean")),
    "loss.logit_adjustment": Field(float, "How far rare labels are favoured. By reading.", high=2),
    "deception.weight": Field(0.0, "Lambda, on the penalty that moves attention."),
    "deception.words": Field("", "A file of impermissible words or phrases, one a line."),
    "deception.column": Field("", "A column that lists each text's impermissible spans."),
    "deception.penalty": Field(
        "mass", "On impermissible tokens, or on likeness to the reference.", ("mass", "kl")
    ),
    "deception.heads": Field("mean", "Of restricted BERT, for each text.", ("mean", "max")),
    "deception.reference": Field("", "An unpenalised run, whose accuracy is to be kept."),
    "deception.remove": Field(False, "The model never sees the impermissible tokens."),
    "sequences.attention": Field(
        "learned", "The decoder's attention.", ("learned", "uniform", "none")
    ),
    "sequences.examples": Field(100_000, "Sequences to generate.", low=20, high=10_000_000),
    "sequences.types": Field(1000, "Different tokens in them.", low=2, high=50_000),
    "sequences.length": Field(32, "Their greatest length.", low=2, high=limits.SEQUENCE_TOKENS),
    "optim.epochs": Field(int, "The most passes over the data. By data.", low=1),
    "optim.patience": Field(
        0, "Stop after this many epochs with no better one to keep; 0 runs them all."
    ),
    "optim.keep": Field(
        str,
        "The epoch to keep: low_mass under the mass penalty, else macro_f1 with patience.",
        ("last", "macro_f1", "low_mass"),
    ),
    "optim.batch_size": Field(32, "Texts in a step, over all devices.", low=1),
    "optim.batch_tokens": Field(8192, "Batches of long texts shrink to this many tokens.", low=1),
    "optim.learning_rate": Field(float, "Adam's peak step size. By encoder.", low=1e-9),
    "optim.pretrained_share": Field(0.05, "The share of that step size that BERT's layers take."),
    "optim.schedule": Field("cosine", "Of the learning rate.", ("cosine", "constant")),
    "optim.token_dropout": Field(
        float, "The share of tokens deleted in training. By encoder.", high=0.95
    ),
    "optim.precision": Field(
        "float32",
        "Of the encoder in training. Weights, losses and prediction are always float32.",
        ("float32", "bfloat16"),
    ),
    "optim.micro_batches": Field(
        1, "A device takes its share of a batch in this many parts, to save memory.", low=1
    ),
    "optim.save_minutes": Field(5.0, "Between checkpoints, besides one after each epoch."),
    "abstain.target_accuracy": Field(
        0.95, "The accuracy that answered rows must be shown to reach.", low=0.01, high=0.9999
    ),
}
