"""The fields that say what is read, and how texts become tokens."""

from das_jax.config.field import Field

SEQUENCE_SOURCES = ("flip", "copy", "reverse", "en_de")
_TEXT_SOURCES = ("demo", "cail2018", "medical_dialogue", "gender", "sst_wiki", "occupation")

DATA_FIELDS = {
    "data.path": Field("", "A file, or a folder with train, valid and test."),
    "data.more_paths": Field((), "Further ones to read with it, from a repeated --data."),
    "data.source": Field(
        "none",
        "What to train on when there is no path. The last four make it a sequence task.",
        ("none", *_TEXT_SOURCES, *SEQUENCE_SOURCES),
    ),
    "data.text_columns": Field((), "The columns that hold the text; found by name if empty."),
    "data.label_column": Field("", "The column that holds the label; found by name if empty."),
    "data.encoding": Field("", "The files' encoding; detected if empty."),
    "data.separator": Field("", "What separates cells; detected if empty.", before=""),
    "data.quote": Field("", "What quotes a cell, or none; detected if empty.", before=""),
    "data.header": Field("", "The header's row number, or none; detected if empty.", before=""),
    "data.sheet": Field("", "The one sheet to read; all that hold the data if empty.", before=""),
    "data.merge_labels": Field(
        "auto",
        "Whether labels that differ only in case or spaces are one; auto keeps AA and Aa apart.",
        ("auto", "all", "none"),
        before="all",
    ),
    "data.label_separator": Field(
        "", "What joins several labels in a cell, or none; detected if empty.", before="none"
    ),
    "data.several_labels": Field(
        "auto",
        "Whether to train on texts with several labels; auto does, except for a published source.",
        ("auto", "keep", "drop"),
        before="drop",
    ),
    "data.empty_labels": Field(
        "auto",
        "With several labels: keep reads no label as 'none applies', drop as 'not labelled yet'.",
        ("auto", "keep", "drop"),
        before="drop",
    ),
    "data.group_column": Field(
        "",
        "Rows with one value here stay in one split. Found if empty; none for no groups.",
        before="none",
    ),
    "data.split_column": Field(
        "",
        "The column that says train, valid or test. Found if empty; none to ignore it.",
        before="none",
    ),
    "data.time_column": Field(
        "", "A column of dates or numbers; the latest rows are the test.", before=""
    ),
    "data.stable_split": Field(
        True, "Split one file by a hash, so that rows keep their side as it grows.", before=False
    ),
    "data.near_copies": Field(
        True, "Keep near copies in one split, and count them once.", before=False
    ),
    "data.folds": Field(
        int,
        "Folds to cross-fit; 0 holds rows out instead. By data: 10 with few rows.",
        high=20,
        before=0,
    ),
    "data.min_label_count": Field(
        int, "Labels with fewer rows are dropped. By data: 100 in a download, else 1.", low=1
    ),
    "data.label_names": Field(
        int, "Copies of each label's name to train on. By reading.", high=100
    ),
    "data.keep_examples": Field(False, "Store the training texts, to show similar cases."),
    "text.dictionary": Field("", "A jieba user dictionary; it is stored with the model."),
    "text.rules": Field(
        2,
        "The version of the rules that make tokens; 1 is that of releases up to 0.3.",
        low=1,
        high=2,
        before=1,
    ),
    "text.max_tokens": Field(int, "Longer texts are cut, and counted. By encoder; 0 is no cut."),
    "text.min_documents": Field(3, "A word gets a vector only if this many texts hold it.", low=1),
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
}
