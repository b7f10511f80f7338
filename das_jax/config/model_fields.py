"""The fields of the model and its training."""

from das_jax.config.encoders import BERT_WINDOW, ENCODER_DEFAULTS, FAMILIES
from das_jax.config.field import Field
from das_jax.support import limits

MODEL_FIELDS = {
    "keywords.method": Field(
        "tfidf", "How keywords are found.", ("tfidf", "yake", "keybert", "vmask", "svm")
    ),
    "keywords.embedder": Field(
        "", "For keybert: a BERT sentence model's name or folder; by the texts' script if empty."
    ),
    "keywords.known": Field("", "For keybert: a list of known keywords, to adapt to the domain."),
    "keywords.per_label": Field(bool, "One list for each label, not one for all. By reading."),
    "keywords.size": Field(int, "Words in a list. By reading: 1000 in one, 20 a label.", low=1),
    "keywords.file": Field("", "An edited list from `das-jax keywords` to use instead."),
    "keywords.use_rationales": Field(False, "Supervise with a row's `rationale` spans, if any."),
    "model.encoder": Field(
        str,
        "The encoder. By data: conv, or embedding for long texts with one label.",
        tuple(ENCODER_DEFAULTS),
    ),
    "model.pooling": Field(
        str,
        "The pooling; labelwise is w/o wb. In the default model for one label as, else das.",
        ("plain", "att", "as", "labelwise", "das"),
    ),
    "model.width": Field(64, "The size of a word vector.", low=1, high=4096),
    "model.hidden": Field(
        128, "The size of an LSTM direction or a Transformer.", low=1, high=16384
    ),
    "model.layers": Field(int, "Encoder layers. By encoder: 1, or all of BERT's.", low=1, high=48),
    "model.heads": Field(4, "Transformer heads.", low=1, high=64),
    "model.window": Field(BERT_WINDOW, "BERT reads windows of this many word pieces.", low=1),
    "model.family": Field("bert", "Of BERT; its checkpoint decides.", FAMILIES, before="bert"),
    "model.norm_epsilon": Field(1e-12, "Of BERT's norms; its checkpoint decides.", before=1e-12),
    "model.dropout": Field(
        float, "The share of features dropped in training. By encoder.", high=0.95
    ),
    "model.dropout_kind": Field(
        "channel",
        "channel drops the same features at every token.",
        ("channel", "element"),
        before="channel",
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
    "model.empty_slot": Field(
        False, "DAS may give attention to nothing, as its authors' does to padding.", before=False
    ),
    "model.head": Field(str, "From pooled states to logits. By reading.", ("linear", "mlp")),
    "ngrams.enabled": Field(bool, "Add a linear n-gram term to the logits. By reading."),
    "ngrams.cost": Field(1.0, "The SVM cost C that the term is fitted with.", low=1e-6),
    "ngrams.max_weights": Field(8_000_000, "The most n-grams times labels stored.", low=10_000),
    "ngrams.gate": Field(
        True, "Let this term answer alone where it is clear, if held-out rows allow.", before=False
    ),
    "pretrained.enabled": Field(
        bool,
        "Add a frozen encoder's term. By default it is tried on few rows, and kept if it helps.",
        before=False,
    ),
    "pretrained.encoder": Field(
        "", "Its hub name, NAME@REVISION or folder; by the texts' language if empty.", before=""
    ),
    "pretrained.layers": Field(
        0, "Read the states of this layer; 0 leaves it to the encoder.", before=0
    ),
    "pretrained.prompt": Field(
        "", "Put before each text, if not the encoder's own; E5 wants 'query: '.", before=""
    ),
    "pretrained.unlabelled_rows": Field(
        2000, "The most rows without a label that the term self-trains on.", before=2000
    ),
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
    "optim.thinned_texts": Field(
        0.02,
        "Token dropout shortens this share of the texts, the longest, to the length of the rest.",
        high=0.5,
        before=0.0,
    ),
    "optim.precision": Field(
        "float32",
        "Of the encoder in training. Weights, losses and prediction are always float32.",
        ("float32", "bfloat16"),
        before="float32",
    ),
    "optim.micro_batches": Field(
        1, "A device takes its share of a batch in this many parts, to save memory.", low=1
    ),
    "optim.save_minutes": Field(5.0, "Between checkpoints, besides one after each epoch."),
}
