"""`das-jax keywords`."""

from pathlib import Path

from ml_collections import ConfigDict

from das_jax.classifier.prepare import make_tokenizer
from das_jax.data.corpus import load_corpus
from das_jax.keywords import select
from das_jax.keywords.lists import write_keywords
from das_jax.text.preprocessing import Preprocessor


def keywords(config: ConfigDict, out: Path) -> None:
    """Writes the training split's keywords, for an expert to edit."""
    corpus = load_corpus(config)
    for note in corpus.notes:
        print(note)
    config = corpus.resolved(config)
    examples, texts = Preprocessor(make_tokenizer(config), config.text.max_tokens).corpus(
        corpus.train
    )
    found = select(texts.tokens, examples, config)
    write_keywords(out, found)
    print(f"Wrote {len(found):,} keywords to {out}. Edit them, then train with --keywords={out}.")
