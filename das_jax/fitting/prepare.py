"""From a corpus to what training needs: tokens, a vocabulary and the supervision signal."""

import collections
import dataclasses
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax import keywords
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Example
from das_jax.data.splits import text_key
from das_jax.errors import UserError
from das_jax.fitting import reference
from das_jax.keywords import lists, signal
from das_jax.text import phrases, vectors
from das_jax.text.impermissible import Impermissible
from das_jax.text.tokens import Tokenizer, Tokens, has_han
from das_jax.text.vocabulary import Vocabulary, build_vocabulary

if TYPE_CHECKING:
    from das_jax.inference.pretrained import Pretrained


@dataclasses.dataclass(frozen=True)
class Prepared:
    """All of it comes from the training split alone."""

    config: ConfigDict  # Resolved.
    examples: list[Example]  # The training split, then the label names.
    tokenizer: Tokenizer
    lengths: np.ndarray  # In tokens, of the training split's whole texts.
    tokens: Tokens  # Cut to `text.max_tokens`.
    vocabulary: Vocabulary
    stored_vectors: np.ndarray | None
    pretrained: "Pretrained | None"
    signal: np.ndarray  # [tokens]
    unmatched_keywords: list[str]
    impermissible: Impermissible
    unmatched_words: list[str]
    reference: reference.Reference | None


def make_tokenizer(config: ConfigDict) -> Tokenizer:
    return Tokenizer(
        lists.read_dictionary(config.text.dictionary) if config.text.dictionary else ()
    )


def distinct_texts(examples: Sequence[Example]) -> np.ndarray:
    """One row for each text, so that copies of a text cannot make its words look common."""
    rows = {text_key(example.text): row for row, example in enumerate(examples)}
    return np.sort(list(rows.values()))


def name_examples(corpus: Corpus) -> list[Example]:
    """A label's name as one more text of it, which matters when it has few.

    Codes such as class_7, and English names of Chinese texts or the reverse, would teach nothing.
    """
    chinese = 2 * sum(has_han(example.text) for example in corpus.train) > len(corpus.train)
    spaced = {label: re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(label)) for label in corpus.labels}
    names = {label: " ".join(re.findall(r"[^\W\d_]{2,}", name)) for label, name in spaced.items()}
    uses = collections.Counter(names.values())
    usable = {name for name, n in uses.items() if name and n == 1 and has_han(name) == chinese}
    return [Example(name, label) for label, name in names.items() if name in usable]


def load_pretrained(config: ConfigDict, chinese: bool) -> "Pretrained":
    """Also writes the checkpoint's name and shape into `config`."""
    from das_jax.inference import pretrained

    usual = "google-bert/bert-base-chinese" if chinese else "google-bert/bert-base-uncased"
    config.text.pretrained = config.text.pretrained or usual
    found = pretrained.load(config.text.pretrained, config.model.layers, config.model.window)
    config.model.update(found.shape)
    return found


def find_impermissible(
    corpus: Corpus, config: ConfigDict, tokenizer: Tokenizer
) -> tuple[Impermissible, list[str]]:
    """Also gives the listed words that no training text holds."""
    deception, texts = config.deception, [example.text for example in corpus.train]
    words = lists.read_words(deception.words) if deception.words else ()
    blocks = not deception.column and Impermissible().applies(texts)
    found = Impermissible(words, deception.column, blocks, deception.remove)
    if deception.weight and deception.penalty == "kl" and not deception.reference:
        raise UserError("The KL penalty needs a run with weight 0. Give it as deception.reference.")
    needed = deception.remove or config.optim.keep == "low_mass" or configs.hiding(config)
    needed |= blocks and configs.restricted(config.model)
    if needed and not found.applies(texts):
        raise UserError(
            f"No token of {corpus.name} is impermissible. Give deception.words or "
            "deception.column, or put a .block file beside each data file."
        )
    for name, split in corpus.splits.items():
        if needed and split and not found.applies([example.text for example in split]):
            raise UserError(f"The {name} file of {corpus.name} has no .block file. Add one.")
    if not words:
        return found, []
    matched = set(phrases.find(tokenizer(texts), tokenizer(words))[1].tolist())
    if not matched:
        raise UserError(
            f"No entry of {deception.words} stands in a training text. Check that it is plain "
            "text with one word or phrase a line, and belongs to this data."
        )
    return found, [word for number, word in enumerate(words) if number not in matched]


def prepare(corpus: Corpus, config: ConfigDict) -> Prepared:
    config = configs.resolve(config, len(corpus.train))
    text, tokenizer = config.text, make_tokenizer(config)
    examples = corpus.train + name_examples(corpus) * config.data.label_names
    impermissible, unmatched_words = find_impermissible(corpus, config, tokenizer)
    texts = impermissible.visible([example.text for example in examples], tokenizer)
    examples = [e._replace(text=text) for e, text in zip(examples, texts, strict=True)]
    whole = tokenizer(texts)
    tokens = whole.cut(text.max_tokens)
    vocabulary = build_vocabulary(
        tokens.take(distinct_texts(examples)),
        text.subwords,
        text.min_documents,
        text.max_vocabulary,
    )
    stored = vectors.from_file(text.vectors_file, vocabulary) if text.vectors_file else None
    if stored is not None:
        config.model.width = stored.shape[1]
    pretrained = load_pretrained(config, tokens.chinese) if config.model.encoder == "bert" else None

    labels, unmatched = [example.label for example in examples], list[str]()
    if config.keywords.file:
        entries = lists.read_keywords(config.keywords.file, corpus.labels)
        marked, unmatched = signal.from_phrases(tokens, labels, entries, tokenizer)
        if not marked.any():
            raise UserError(
                f"No keyword of {config.keywords.file} stands in a training text of its label. "
                "Check that the list belongs to this data."
            )
    elif configs.supervised(config):
        rows = len(corpus.train)  # Without any label names.
        listed = keywords.select(tokens.take(np.arange(rows)), examples[:rows], config)
        marked = signal.from_keywords(tokens, labels, listed)
    else:
        marked = np.zeros(len(tokens.ids), bool)
    if config.keywords.use_rationales:
        spans = [example.rationale for example in examples]
        if not any(spans):
            raise UserError(
                f"keywords.use_rationales is set, but no training row of {corpus.name} has a "
                "'rationale'. Add that column, or leave the field off."
            )
        marked = signal.with_rationales(marked, tokens, spans)
    lengths = whole.lengths[: len(corpus.train)]
    earlier = None
    if config.deception.reference:
        earlier = reference.load(config, examples, tokens, corpus.valid)
    return Prepared(
        config,
        examples,
        tokenizer,
        lengths,
        tokens,
        vocabulary,
        stored,
        pretrained,
        marked,
        unmatched,
        impermissible,
        unmatched_words,
        earlier,
    )
