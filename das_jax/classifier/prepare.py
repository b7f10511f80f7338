"""From a corpus to what training needs: tokens, a vocabulary and the supervision signal."""

import collections
import dataclasses
import functools
import hashlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax import keywords
from das_jax.classifier import reference
from das_jax.config.encoders import BERT_CHINESE, BERT_ENGLISH
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Example, Examples
from das_jax.keywords import lists, signal
from das_jax.support import files
from das_jax.support.errors import UserError
from das_jax.support.store import TEMPORARY, Entry, Store
from das_jax.text import segments, vectors
from das_jax.text.impermissible import Impermissible
from das_jax.text.tokens import Tokenizer, Tokens, has_han
from das_jax.text.vocabulary import Vocabulary, build_vocabulary

if TYPE_CHECKING:
    from das_jax.classifier.model import Model
    from das_jax.pretrained import Pretrained


@dataclasses.dataclass(frozen=True)
class Prepared:
    """All of it comes from the training split alone."""

    config: ConfigDict  # Resolved.
    store: Store  # Under a key for these tokens.
    examples: Examples  # The training split, then the label names.
    tokenizer: Tokenizer
    segments: segments.Segments
    vocabulary: Vocabulary
    stored_vectors: np.ndarray | None
    pretrained: "Pretrained | None"
    signal: np.ndarray  # [tokens]
    unmatched_keywords: list[str]
    impermissible: Impermissible
    unmatched_words: list[str]
    reference: reference.Reference | None
    corpus_fingerprint: str

    @property
    def tokens(self) -> Tokens:
        return self.segments.tokens

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes with the data, and with any dictionary, word list, vectors or reference run."""
        digest = hashlib.sha256(self.corpus_fingerprint.encode())
        pretrained = self.pretrained.params["vectors"] if self.pretrained else None
        for array in self.tokens.ids, self.signal, self.stored_vectors, pretrained:
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        digest.update("\n".join(self.impermissible.words).encode())
        for part in self.reference or ():
            digest.update(b"" if part is None else np.ascontiguousarray(part).data)
        return digest.hexdigest()


def make_tokenizer(config: ConfigDict) -> Tokenizer:
    return Tokenizer(
        lists.read_dictionary(config.text.dictionary) if config.text.dictionary else ()
    )


def name_examples(corpus: Corpus) -> list[Example]:
    """A label's name as one more text of it, which matters when it has few.

    Codes such as class_7, and English names of Chinese texts or the reverse, would teach nothing.
    """
    judged = corpus.train[:: 1 + len(corpus.train) // 100_000].texts
    chinese = 2 * sum(map(has_han, judged)) > len(judged)
    spaced = {label: re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(label)) for label in corpus.labels}
    names = {label: " ".join(re.findall(r"[^\W\d_]{2,}", name)) for label, name in spaced.items()}
    uses = collections.Counter(names.values())
    usable = {name for name, n in uses.items() if name and n == 1 and has_han(name) == chinese}
    return [Example(name, label) for label, name in names.items() if name in usable]


def load_pretrained(config: ConfigDict, chinese: bool) -> "Pretrained":
    """Also writes the checkpoint's name and shape into `config`."""
    from das_jax import pretrained

    usual = BERT_CHINESE if chinese else BERT_ENGLISH
    config.text.pretrained = config.text.pretrained or usual
    found = pretrained.load(config.text.pretrained, config.model.layers, config.model.window)
    config.model.update(found.shape)
    return found


def find_impermissible(corpus: Corpus, config: ConfigDict) -> Impermissible:
    deception = config.deception
    words = lists.read_words(deception.words) if deception.words else ()
    blocks = not deception.column and bool(corpus.train.masked.any())
    found = Impermissible(words, deception.column, blocks, deception.remove)
    if deception.weight and deception.penalty == "kl" and not deception.reference:
        raise UserError("The KL penalty needs a run with weight 0. Give it as deception.reference.")
    needed = deception.remove or config.optim.keep == "low_mass" or configs.hiding(config)
    needed |= blocks and configs.restricted(config.model)
    if needed and not found.covers(corpus.train):
        raise UserError(
            f"No token of {corpus.name} is impermissible. Give deception.words or "
            "deception.column, or put a .block file beside each data file."
        )
    for name, split in corpus.splits.items():
        if needed and split and not found.covers(split):
            raise UserError(f"The {name} file of {corpus.name} has no .block file. Add one.")
    return found


def prepare(
    corpus: Corpus, config: ConfigDict, store: Store = TEMPORARY, unpenalised: "Model | None" = None
) -> Prepared:
    config = configs.resolve(config, len(corpus.train))
    text, tokenizer = config.text, make_tokenizer(config)
    names = name_examples(corpus) * config.data.label_names
    examples, impermissible = corpus.train + names, find_impermissible(corpus, config)
    settings = tokenizer, text.max_tokens, impermissible
    store = store.under(corpus.fingerprint, names, settings)
    found = segments.segment(examples, *settings, store)
    absent = found.first_uses >= len(corpus.train)
    if impermissible.words and absent.all():
        raise UserError(
            f"No entry of {config.deception.words} stands in a training text. Check that it is "
            "plain text with one word or phrase a line, and belongs to this data."
        )
    if impermissible.removed:
        examples = segments.blanked(examples, tokenizer, impermissible, store)
        found = segments.segment(examples, *settings, store.under("blanked"))
    tokens = found.tokens

    def count() -> Iterator[Entry]:
        yield {"pieces": build_vocabulary(tokens, *sizes, examples.distinct()).pieces}

    sizes = text.subwords, text.min_documents, text.max_vocabulary
    store = store.under(sizes)
    vocabulary = Vocabulary(store.entry("vocabulary", count)["pieces"], text.subwords)
    stored = vectors.from_file(text.vectors_file, vocabulary) if text.vectors_file else None
    if stored is not None:
        config.model.width = stored.shape[1]
    pretrained = load_pretrained(config, tokens.chinese) if config.model.encoder == "bert" else None
    supervision = _supervision(corpus, config, examples, tokens, tokenizer, store)
    earlier = None
    if unpenalised:
        earlier = reference.measure(unpenalised, config, examples, tokens, corpus.valid)
    return Prepared(
        config,
        store,
        examples,
        tokenizer,
        found,
        vocabulary,
        stored,
        pretrained,
        supervision["signal"],
        supervision["unmatched"],
        impermissible,
        [impermissible.words[number] for number in np.flatnonzero(absent)],
        earlier,
        corpus.fingerprint,
    )


def _supervision(
    corpus: Corpus,
    config: ConfigDict,
    examples: Examples,
    tokens: Tokens,
    tokenizer: Tokenizer,
    store: Store,
) -> Entry:
    """The `signal`, and the keywords of an edited list that are `unmatched`."""
    options, rows = config.keywords, slice(0, len(corpus.train))  # Without any label names.

    def make() -> Iterator[Entry]:
        marked, unmatched = np.zeros(len(tokens.ids), bool), list[str]()
        if options.file:
            entries = lists.read_keywords(options.file, corpus.labels)
            marked, unmatched = signal.from_phrases(tokens, examples.labels, entries, tokenizer)
            if not marked.any():
                raise UserError(
                    f"No keyword of {options.file} stands in a training text of its label. "
                    "Check that the list belongs to this data."
                )
        elif configs.supervised(config):
            listed = keywords.select(tokens.part(rows), examples[rows], config)
            marked = signal.from_keywords(tokens, examples.labels, listed)
        if options.use_rationales:
            if not any(example.rationale for example in examples):
                raise UserError(
                    f"keywords.use_rationales is set, but no training row of {corpus.name} has a "
                    "'rationale'. Add that column, or leave the field off."
                )
            marked = signal.with_rationales(marked, tokens, examples)
        yield {"signal": marked, "unmatched": unmatched}

    edited = [files.digest(files.existing(name)) for name in (options.file, options.known) if name]
    seed = config.seed if options.method in ("keybert", "vmask") else None
    key = options.to_dict(), edited, seed, configs.supervised(config)
    return store.under(*key).entry("signal", make)
