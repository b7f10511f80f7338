"""Each encoder's defaults, and the pretrained checkpoints that are used when none is named."""

from typing import NamedTuple


class EncoderDefaults(NamedTuple):
    """The values of the config fields that are marked 'by encoder'."""

    learning_rate: float = 1e-2
    token_dropout: float = 0.3
    dropout: float = 0.2
    max_tokens: int = 0  # No cut.
    layers: int | None = 1  # None keeps all of a checkpoint's.
    epoch_budget: int = 800  # The number of epochs is this over the root of the training rows.
    token_cost: int = 1  # Roughly a token's time, as a multiple of the convolution's.


ENCODER_DEFAULTS = {
    "conv": EncoderDefaults(),
    "bilstm": EncoderDefaults(token_cost=2),
    # Self-attention's time and memory grow with the square of the length.
    "transformer": EncoderDefaults(3e-3, max_tokens=512, token_cost=2),
    "embedding": EncoderDefaults(),
    "bert": EncoderDefaults(2e-3, 0.0, 0.1, 512, layers=None, epoch_budget=400, token_cost=50),
}

BERT_WINDOW = 510  # Its 512 positions, less [CLS] and [SEP].
BERT_CHINESE, BERT_ENGLISH = "google-bert/bert-base-chinese", "google-bert/bert-base-uncased"
SENTENCES_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Its later layers make paraphrases alike, and lose what tells labels apart.
SENTENCE_LAYERS = {SENTENCES_MULTILINGUAL: 6}
# The commits that these names stand for, so that a change on the hub changes no result.
REVISIONS = {
    SENTENCES_ENGLISH: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    SENTENCES_MULTILINGUAL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    BERT_CHINESE: "8f23c25b06e129b6c986331a13d8d025a92cf0ea",
}

FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "modernbert")
DISTANCE_BUCKETS = 32  # MPNet's.
# ModernBERT's: each third layer attends to the whole text, and the others within a window.
GLOBAL_EVERY, LOCAL_WINDOW = 3, 128
GLOBAL_ROTARY_BASE, LOCAL_ROTARY_BASE = 160_000.0, 10_000.0
