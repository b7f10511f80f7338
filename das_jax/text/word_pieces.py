"""A pretrained model's own word pieces, each tied to the token of the text that it lies in."""

import dataclasses
import functools
import itertools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from das_jax.support.parallel import runs
from das_jax.text.batches import Inputs
from das_jax.text.preprocessing import Tokenized
from das_jax.text.tokens import Tokens


@dataclasses.dataclass(frozen=True)
class WordPieces:
    """Ids are the checkpoint's plus one, since 0 stands for no piece."""

    definition: str  # The content of tokenizer.json.

    @functools.cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.definition)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # A "[SEP]" in a user's text is only text.
        return tokenizer

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return WordPieces, (self.definition,)

    def __len__(self) -> int:
        return self._tokenizer.get_vocab_size() + 1

    @property
    def frame(self) -> list[int]:
        """The ids that open and close a text, such as [CLS] and [SEP]."""
        return [number + 1 for number in self._tokenizer.encode("").ids]

    @functools.cached_property
    def unknown(self) -> list[int]:
        """The id of a piece that the vocabulary lacks, such as [UNK], if there is one."""
        found = map(self._tokenizer.token_to_id, ("[UNK]", "<unk>"))
        return [number + 1 for number in found if number is not None]

    @property
    def loses_capitals(self) -> bool:
        """Whether a word is unknown only for its capitals, as CT is to bert-base-chinese."""
        capitals, small = (set(self.ids(word)) & set(self.unknown) for word in ("CT", "ct"))
        return bool(capitals and not small)

    def lower_cased(self) -> "WordPieces":
        """Makes a tokenizer that first turns capitals into small letters."""
        definition = json.loads(self.definition)
        steps = [{"type": "Lowercase"}, *filter(None, [definition["normalizer"]])]
        definition["normalizer"] = {"type": "Sequence", "normalizers": steps}
        return WordPieces(json.dumps(definition, ensure_ascii=False))

    def ids(self, text: str) -> list[int]:
        """Splits one string into pieces."""
        return [n + 1 for n in self._tokenizer.encode(text, add_special_tokens=False).ids]

    def inputs(self, texts: Tokenized) -> Inputs:
        """Splits tokenised texts into word pieces, leaving out those of deleted tokens."""
        if not texts.origin:
            return self.encode(texts.texts, texts.tokens)
        whole, kept = texts.origin
        return whole.cached(self.inputs).of_tokens(kept, texts.tokens.bounds)

    def encode(self, texts: Sequence[str], tokens: Tokens) -> Inputs:
        """The pieces of `texts`, up to the end of the last of each text's `tokens`."""
        ids, homes = [np.zeros(0, np.int32)], [np.zeros(0, np.int64)]
        whole = ([t.encode(errors="replace").decode() for t in run] for run in runs(texts))
        split = (self._tokenizer.encode_batch(part, add_special_tokens=False) for part in whole)
        edges = itertools.pairwise(tokens.bounds.tolist())
        for found, (first, last) in zip(itertools.chain.from_iterable(split), edges, strict=True):
            starts = np.array(found.offsets, np.int32).reshape(-1, 2)[:, 0]
            home = first + np.searchsorted(tokens.ends[first:last], starts, side="right")
            ids.append(np.array(found.ids, np.int32)[home < last] + 1)
            homes.append(home[home < last])
        bounds = np.cumsum(list(map(len, ids)))
        return Inputs(np.concatenate(ids)[:, None], bounds, np.concatenate(homes))
