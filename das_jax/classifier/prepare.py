"""From a corpus to what training needs: tokens, a vocabulary and the supervision signal."""

import collections
import dataclasses
import functools
import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax import keywords, pretrained
from das_jax.classifier import label_sets, reference
from das_jax.classifier.labels import Labels
from das_jax.classifier.model import Model
from das_jax.classifier.output import Rule, SeveralLabels, SingleLabel
from das_jax.config.encoders import BERT_CHINESE, BERT_ENGLISH
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Example, Examples, sorted_labels
from das_jax.keywords import lists, signal
from das_jax.pretrained import Pretrained
from das_jax.pretrained.sentences import SentenceEncoder
from das_jax.support import files, parallel
from das_jax.support.errors import UserError, listing
from das_jax.support.store import TEMPORARY, Entry, Store
from das_jax.text import vectors
from das_jax.text.impermissible import Impermissible
from das_jax.text.preprocessing import Preprocessor, Tokenized
from das_jax.text.tokens import Tokenizer, Tokens, has_han
from das_jax.text.vocabulary import Vocabulary, build_vocabulary
from das_jax.training.hosts import ALONE, Hosts

_HELD_TOKENS = 3_000_000  # liblinear holds all features, at up to 400 bytes a token.


@dataclasses.dataclass(frozen=True)
class Prepared:
    """What the terms are fitted on. All but `valid` comes from the training split alone."""

    config: ConfigDict  # Resolved.
    store: Store  # Under a key for these tokens.
    labels: Labels
    preprocessor: Preprocessor
    examples: Examples  # The training split, then the label names.
    train: Tokenized
    valid_examples: Examples
    valid: Tokenized
    vocabulary: Vocabulary
    stored_vectors: np.ndarray | None
    pretrained: Pretrained | None
    # [tokens]: whether attention is trained towards it. With several labels, `for_each_label`.
    signal: np.ndarray
    unmatched_keywords: list[str]
    unmatched_words: list[str]
    reference: reference.Reference | None
    corpus_fingerprint: str
    rule: Rule  # Not calibrated yet.
    rows: int  # Of the training split.
    encoder: SentenceEncoder | None = None  # The pretrained term's; folds share it.
    unlabelled: np.ndarray | None = None  # Its vectors of texts that have no label.
    folder: Path | None = None  # For checkpoints.
    hosts: Hosts = ALONE
    programs: dict[Any, Any] = dataclasses.field(
        default_factory=dict
    )  # Compiled; folds share them.

    @property
    def gold(self) -> np.ndarray:
        """The label number of each training text, or with `several` its set of them."""
        return self.labels.numbers_of(self.examples)

    @property
    def several(self) -> bool:
        """Whether a text may have several labels, or none."""
        return self.examples.several

    @property
    def targets(self) -> scipy.sparse.csr_array:
        """[texts, labels]: whether each training text has each label."""
        return label_sets.indicator(self.gold, len(self.labels))

    @property
    def is_large(self) -> bool:
        """Whether features must be streamed, as they would not fit in memory."""
        return len(self.train.tokens.ids) > _HELD_TOKENS

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of the data, and of any dictionary, word list, vectors or reference run."""
        digest = hashlib.sha256(self.corpus_fingerprint.encode())
        pretrained = self.pretrained.params["vectors"] if self.pretrained else None
        for array in self.train.tokens.ids, self.signal, self.stored_vectors, pretrained:
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        digest.update("\n".join(self.preprocessor.impermissible.words).encode())
        for part in self.reference or ():
            digest.update(b"" if part is None else np.ascontiguousarray(part).data)
        return digest.hexdigest()

    def with_valid(self) -> "Prepared":
        """Adds the validation rows to `examples` and `train`, to fit a term on those again."""
        examples = self.examples + self.valid_examples
        cut = np.append(self.train.cut, self.valid.cut)
        train = Tokenized(examples.texts, self.train.tokens.join(self.valid.tokens), cut)
        store = self.store.under("with valid")
        return dataclasses.replace(self, examples=examples, train=train, store=store)

    def without(self, rows: np.ndarray) -> "Prepared":
        """Makes a fold: the same data, with nothing learned from these training `rows`.

        Its arrays keep their shapes and it trains for as many steps, so nothing is compiled anew.
        """
        kept, targets = np.setdiff1d(np.arange(len(self.examples)), rows), self.targets
        # A name would tell the fold of a label that only the held-out rows have.
        lacked = targets[kept[kept < self.rows]].sum(axis=0) == 0
        kept = kept[~(targets[kept] @ lacked)]
        examples, train, config = (
            self.examples[kept],
            self.train.take(kept),
            configs.load(self.config),
        )
        config.optim.epochs = round(config.optim.epochs * len(self.examples) / len(kept))
        vocabulary = self.vocabulary.within(_vocabulary(config, examples, train.tokens))
        marked = self.signal[self.train.tokens.indices(kept)]
        if configs.supervised(config) and not config.keywords.file:
            texts = self.rows - len(rows)
            marked = _signal(config, examples, train.tokens, texts, self.preprocessor.tokenizer)[
                "signal"
            ]
        nothing = {
            "valid_examples": examples[:0],
            "valid": train.take(kept[:0]),
            "store": TEMPORARY,
        }
        own: Any = {"config": config, "vocabulary": vocabulary, "signal": marked} | nothing
        return dataclasses.replace(self, examples=examples, train=train, **own)


def make_tokenizer(config: ConfigDict) -> Tokenizer:
    """Builds the tokenizer, with the user's dictionary if there is one."""
    words = lists.read_dictionary(config.text.dictionary) if config.text.dictionary else ()
    return Tokenizer(words, config.text.rules)


def name_examples(corpus: Corpus) -> list[Example]:
    """Makes a training text of each label's name, which helps labels with few rows.

    Codes such as class_7, and English names of Chinese texts or the reverse, would teach nothing.
    """
    judged = corpus.train[:: 1 + len(corpus.train) // 100_000].texts
    chinese = 2 * sum(map(has_han, judged)) > len(judged)
    spaced = {label: re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(label)) for label in corpus.labels}
    names = {label: " ".join(re.findall(r"[^\W\d_]{2,}", name)) for label, name in spaced.items()}
    uses = collections.Counter(names.values())
    usable = {name for name, n in uses.items() if name and n == 1 and has_han(name) == chinese}
    mask = () if corpus.train.masked.any() else None
    return [
        Example(name, (label,) if corpus.train.several else label, mask=mask)
        for label, name in names.items()
        if name in usable
    ]


def load_pretrained(config: ConfigDict, chinese: bool) -> Pretrained:
    """Loads the BERT checkpoint, and writes its name and shape into `config`."""
    usual = BERT_CHINESE if chinese else BERT_ENGLISH
    config.text.pretrained = config.text.pretrained or usual
    found = pretrained.load(config.text.pretrained, config.model.layers, config.model.window)
    config.model.update(found.shape)
    return found


def find_impermissible(corpus: Corpus, config: ConfigDict) -> Impermissible:
    """Reads the impermissible words, and checks that the data has what the config needs."""
    deception = config.deception
    words = lists.read_words(deception.words) if deception.words else ()
    needs_masks = corpus.train.masked.any() and (
        deception.remove or configs.restricted(config.model)
    )
    found = Impermissible(words, deception.column, bool(needs_masks), deception.remove)
    if deception.weight and deception.penalty == "kl" and not deception.reference:
        raise UserError("The KL penalty needs a run with weight 0. Give it as deception.reference.")
    needed = deception.remove or config.optim.keep == "low_mass" or configs.hiding(config)
    needed |= found.needs_masks
    if needed and not found.covers(corpus.train):
        raise UserError(
            f"No token of {corpus.name} is impermissible. Give deception.words or "
            "deception.column, or put a .block file beside each data file."
        )
    for name, split in corpus.splits.items():
        if needed and split and not found.covers(split):
            raise UserError(f"The {name} file of {corpus.name} has no .block file. Add one.")
    return found


def absent_words(examples: Examples, preprocessor: Preprocessor) -> list[str]:
    """Finds the impermissible words that no text holds."""
    tokenizer, words = preprocessor.tokenizer, preprocessor.impermissible.words
    absent = set(range(len(words)))
    find = functools.partial(preprocessor.impermissible.find, tokenizer=tokenizer)
    for _, found in parallel.in_processes(find, parallel.runs(examples.texts)) if words else ():
        absent -= set(found.tolist())
        if not absent:
            break
    return [words[number] for number in sorted(absent)]


def prepare(
    corpus: Corpus, config: ConfigDict, store: Store = TEMPORARY, unpenalised: Model | None = None
) -> Prepared:
    """Tokenises a corpus, and finds its vocabulary and keywords.

    `unpenalised` is the model that `deception.reference` names, if it names one.
    """
    assert bool(unpenalised) == bool(config.deception.reference)
    config = corpus.resolved(config)
    text, impermissible = config.text, find_impermissible(corpus, config)
    preprocessor = Preprocessor(make_tokenizer(config), text.max_tokens, impermissible)
    absent = absent_words(corpus.train, preprocessor)
    if absent and len(absent) == len(impermissible.words):
        raise UserError(
            f"No entry of {config.deception.words} stands in a training text; it was read as "
            f"{listing(absent, 5)}. Check that it is UTF-8 text with one word or phrase a line, "
            "and belongs to this data."
        )
    names = name_examples(corpus) * config.data.label_names
    store = store.under(corpus.fingerprint, names, preprocessor)
    examples, train = preprocessor.corpus(corpus.train + names, store)
    valid, tokens = preprocessor.corpus(corpus.valid, store.under("valid")), train.tokens

    def count() -> Iterator[Entry]:
        yield {"hashes": _vocabulary(config, examples, tokens).hashes}

    store = store.under(text.subwords, text.min_documents, text.max_vocabulary, config.fast)
    vocabulary = Vocabulary(store.entry("vocabulary", count)["hashes"], text.subwords)
    stored = vectors.from_file(text.vectors_file, vocabulary) if text.vectors_file else None
    if stored is not None:
        config.model.width = stored.shape[1]
    bert = load_pretrained(config, tokens.chinese) if config.model.encoder == "bert" else None
    given = config, examples, tokens, len(corpus.train), preprocessor.tokenizer
    supervision = _stored_signal(corpus, config, store, lambda: _signal(*given))
    earlier = None
    if unpenalised:
        earlier = reference.measure(unpenalised, config, examples, len(tokens.ids), corpus.valid)
    labels = Labels(corpus.labels, list(map(corpus.train.counts().__getitem__, corpus.labels)))
    return Prepared(
        *(config, store, labels, preprocessor, examples, train, *valid, vocabulary, stored, bert),
        *(supervision["signal"], supervision["unmatched"], absent, earlier, corpus.fingerprint),
        *(_rule(corpus, labels), len(corpus.train)),
    )


def _rule(corpus: Corpus, labels: Labels) -> Rule:
    if not corpus.several:
        return SingleLabel()
    # Until calibration, the offsets are those that the network is trained with.
    counts = np.array(labels.counts)
    log_odds = np.log(counts / (len(corpus.train) - counts + 1))
    return SeveralLabels(all(corpus.train.labels), log_odds)


def _vocabulary(config: ConfigDict, examples: Examples, tokens: Tokens) -> Vocabulary:
    if config.fast:  # Only the network reads it.
        return Vocabulary([], config.text.subwords)
    sizes = config.text.subwords, config.text.min_documents, config.text.max_vocabulary
    return build_vocabulary(tokens, *sizes, examples.distinct())


def _stored_signal(
    corpus: Corpus, config: ConfigDict, store: Store, make: Callable[[], Entry]
) -> Entry:
    options = config.keywords
    if options.use_rationales and not any(example.rationale for example in corpus.train):
        raise UserError(
            f"keywords.use_rationales is set, but no training row of {corpus.name} has a "
            "'rationale'. Add that column, or leave the field off."
        )
    edited = [files.digest(files.existing(name)) for name in (options.file, options.known) if name]
    seed = config.seed if options.method in ("keybert", "vmask") else None
    key = options.to_dict(), edited, seed, configs.supervised(config)
    return store.under(*key).entry("signal", lambda: iter([make()]))


def _signal(
    config: ConfigDict, examples: Examples, tokens: Tokens, texts: int, tokenizer: Tokenizer
) -> Entry:
    """The `signal`, and an edited list's `unmatched` keywords. Label names follow the `texts`."""
    options, rows = config.keywords, slice(0, texts)
    listed = []
    if options.file:
        listed = lists.read_keywords(options.file, sorted_labels(examples.counts()))
    elif configs.supervised(config):
        listed = keywords.select(tokens.part(rows), examples[rows], config)
    matched = np.zeros(len(listed), bool)

    def mark(texts: Tokens, labels: list[Any]) -> np.ndarray:
        if not options.file:
            return signal.from_keywords(texts, labels, listed)
        marks, found = signal.from_phrases(texts, labels, listed, tokenizer)
        matched[found] = True
        return marks

    if examples.several:
        marked = signal.for_each_label(tokens, examples.labels, mark)
    else:
        marked = mark(tokens, examples.labels)
    unmatched = [listed[n].word for n in np.flatnonzero(~matched)] if options.file else []
    if options.file and not marked.any():
        raise UserError(
            f"No keyword of {options.file} stands in a training text of its label. "
            "Check that the list belongs to this data."
        )
    if options.use_rationales:
        marked = signal.with_rationales(marked, tokens, examples)
    return {"signal": marked, "unmatched": unmatched}
