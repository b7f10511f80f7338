"""The commands and their flags: help text and parsing."""

import textwrap
from typing import Any, NamedTuple

from absl import flags

from das_jax import config as configs
from das_jax.support.errors import UserError, did_you_mean


class Flag(NamedTuple):
    """A flag's placeholder and help text."""

    value: str
    help: str
    field: str = ""  # The config field that the flag is short for.


class Command(NamedTuple):
    """A command's help text, and the names of its flags."""

    help: str
    required: tuple[str, ...]
    optional: tuple[str, ...]
    endings: tuple[str, ...] = ()  # Of its --out.


FLAGS = {
    "data": Flag("FILE_OR_FOLDER", "The texts. Several --data are read as one.", "data.path"),
    "text_column": Flag(
        "NAMES", "The text's columns, if not 'text'; they are joined.", "data.text_columns"
    ),
    "label_column": Flag(
        "NAME", "The label's column, if not 'label'; or 0/1 columns, as A,B,C.", "data.label_column"
    ),
    "label_separator": Flag(
        "CHAR", "What joins several labels in a cell, or none.", "data.label_separator"
    ),
    "empty_labels": Flag(
        "CHOICE", "keep if no label means that none applies, else drop.", "data.empty_labels"
    ),
    "group_column": Flag(
        "NAME",
        "Rows with one value here, such as a patient's, stay in one split.",
        "data.group_column",
    ),
    "split_column": Flag("NAME", "The column that says train, valid or test.", "data.split_column"),
    "time_column": Flag(
        "NAME", "Dates or numbers; the latest rows are the test.", "data.time_column"
    ),
    "encoding": Flag("NAME", "The file's encoding, if it is detected wrongly.", "data.encoding"),
    "separator": Flag("CHAR", "What separates cells, such as ';' or tab.", "data.separator"),
    "quote": Flag("CHAR", "What quotes a cell, or none.", "data.quote"),
    "header": Flag("ROW", "The number of the header's row, or none.", "data.header"),
    "sheet": Flag("NAME", "The one sheet of a workbook to read.", "data.sheet"),
    "keywords": Flag("FILE", "An edited list from `das-jax keywords`.", "keywords.file"),
    "dictionary": Flag("FILE", "A jieba user dictionary.", "text.dictionary"),
    "keep_examples": Flag(
        "", "Store the training texts, to show similar cases.", "data.keep_examples"
    ),
    "fast": Flag("", "Train only the n-gram term: no network or pretrained encoder.", "fast"),
    "config": Flag("NAME_OR_FILE", "A preset, such as demo, legal or medical, or a .py file."),
    "workdir": Flag("DIR", "The run folder; by default a new one under runs/."),
    "store": Flag("DIR", "Keep the prepared tokens here, for other runs on the same data."),
    "coordinator": Flag("HOST:PORT", "Process 0's address, or auto under Slurm or on Cloud TPU."),
    "processes": Flag("N", "How many processes train together."),
    "process_id": Flag("I", "This one's number, from 0."),
    "model": Flag("DIR", "A run folder, or its model/. compare takes the old one, then the new."),
    "out": Flag("FILE", "Where to write; its ending chooses the format. A folder for calibrate."),
    "overwrite": Flag("", "Replace --out even if it is not this command's own, unedited output."),
    "top_k": Flag("K", "Also give the runners-up, to rank K."),
    "label": Flag("LABEL", "Explain this label, not the predicted one."),
    "against": Flag("LABEL", "Explain why the label and not this one."),
    "forbid": Flag("WORDS.txt", "Words that must not matter, one a line; he,she is a pair."),
    "fail_on": Flag("VERDICTS", "Exit with status 2 on these, such as used, or worse for compare."),
    "rows": Flag("N", "How many texts to audit (up to 1,000 by default), or to review (250)."),
    "target_accuracy": Flag(
        "SHARE", "The share of right answers to promise, such as 0.98.", "abstain.target_accuracy"
    ),
    "port": Flag("N", "The port; 8000 by default."),
    "host": Flag("ADDRESS", "The address to listen on; 127.0.0.1 by default."),
}
_LEAST = {"top_k": 1, "rows": 1, "port": 0, "processes": 1, "process_id": 0}  # The whole numbers.
_SPLIT = ("group_column", "split_column", "time_column")
_COLUMNS = ("text_column", "label_column", "label_separator", "empty_labels")
_FILE = (*_COLUMNS, "encoding", "separator", "quote", "header", "sheet")
_TABLES = (".jsonl", ".csv", ".xlsx")
COMMANDS = {
    "train": Command(
        "Train a model, and write it with its metrics and a report (the default command).",
        (),
        (
            *(
                "data",
                "workdir",
                "config",
                *_FILE,
                *_SPLIT,
                "keywords",
                "dictionary",
                "keep_examples",
            ),
            *("fast", "forbid", "store", "coordinator", "processes", "process_id"),
        ),
    ),
    "evaluate": Command(
        "Score a model on labelled texts (.json).",
        ("model", "data"),
        ("out", "overwrite", *_FILE, "group_column"),
        (".json",),
    ),
    "predict": Command(
        "Add a label to each row (.jsonl, .csv, .xlsx).",
        ("model", "data", "out"),
        ("overwrite", "top_k", *_FILE),
        _TABLES,
    ),
    "explain": Command(
        "Show which words decided (.html, .jsonl).",
        ("model", "data", "out"),
        ("overwrite", "label", "against", "top_k", *_FILE),
        (".jsonl", ".html"),
    ),
    "audit": Command(
        "Test whether the highlights can be believed (.html, .json).",
        ("model", "data", "out"),
        ("overwrite", "forbid", "fail_on", "rows", *_FILE),
        (".json", ".html"),
    ),
    "review": Command(
        "Write the rows that are most worth labelling or checking (.xlsx, .csv, .jsonl).",
        ("model", "data", "out"),
        ("overwrite", "rows", *_FILE, "group_column"),
        _TABLES,
    ),
    "compare": Command(
        "Say whether a new model is better than an old one (.html, .json).",
        ("model", "data", "out"),
        ("overwrite", "fail_on", *_FILE, "group_column"),
        (".json", ".html"),
    ),
    "calibrate": Command(
        "Give a model a new promise from fresh labelled texts, in a new folder.",
        ("model", "data", "out"),
        ("target_accuracy", *_FILE, "group_column"),
    ),
    "keywords": Command(
        "Write keywords for an expert to edit (.csv, .xlsx).",
        ("out",),
        ("overwrite", "data", "config", *_FILE, *_SPLIT, "dictionary"),
        _TABLES,
    ),
    "serve": Command(
        "Answer over HTTP, with a page to paste a text into.", ("model",), ("port", "host")
    ),
}


def usage(command: str | None) -> str:
    """Formats the help of one command, or of the program."""

    def entry(name: str, text: str, indent: int) -> str:
        return textwrap.fill(
            text, 100, initial_indent=f"  {name}  ".ljust(indent), subsequent_indent=" " * indent
        )

    def spelled(name: str) -> str:
        return f"--{name}={FLAGS[name].value}".rstrip("=")

    if command is None:
        lines = ["Usage: das-jax COMMAND [FLAGS]", "", "Commands:"]
        lines += [entry(name, each.help, 12) for name, each in COMMANDS.items()]
        names = tuple(FLAGS)
    else:
        text, required, optional, _ = COMMANDS[command]
        lines = [
            " ".join(["Usage: das-jax", command, *map(spelled, required), "[FLAGS]"]),
            "",
            text,
        ]
        names = required + optional
    lines += ["", "Flags:", *(entry(spelled(name), FLAGS[name].help, 26) for name in names)]
    if command is None:
        lines += [entry("--config.FIELD=VALUE", "Set one field of the config.", 26)]
        lines += ["", "`das-jax COMMAND --help` says which flags a command takes, and its fields."]
    elif "config" in names:
        lines += ["", "Config fields, set with --config.FIELD=VALUE:"]
        for name, field in configs.FIELDS.items():
            default = "" if field.default in (field.type, "", ()) else f"={field.default}"
            choices = f" One of {', '.join(field.choices)}." if field.choices else ""
            lines.append(entry(name + default, field.help + choices, 34))
    return "\n".join(lines)


def parse(arguments: list[str]) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Gives the command, its flags, and the config fields that were set."""
    values = flags.FlagValues()  # Our own, so that no library's flags are accepted or listed.
    values.set_gnu_getopt(True)
    fields = {f"config.{name}": name for name in configs.FIELDS}
    fields |= {name: flag.field for name, flag in FLAGS.items() if flag.field}
    for name in FLAGS | fields:
        kind = configs.FIELDS[fields[name]].type if name in fields else str
        kind = tuple if name in ("data", "model") else kind
        if name in _LEAST:
            most = 65535 if name == "port" else None
            flags.DEFINE_integer(name, None, name, _LEAST[name], most, flag_values=values)
        elif name in FLAGS and not FLAGS[name].value:
            flags.DEFINE_bool(name, None, name, flag_values=values)
        else:
            define: Any = {bool: flags.DEFINE_bool, tuple: flags.DEFINE_multi_string}
            define.get(kind, flags.DEFINE_string)(name, None, name, flag_values=values)
    try:
        command, *extra = values(["das-jax", *arguments])[1:] or ["train"]
    except flags.UnrecognizedFlagError as error:
        if error.flagname.startswith("config."):
            configs.field_named(error.flagname.removeprefix("config."))
        hint = did_you_mean(error.flagname, FLAGS)
        raise UserError(
            f"There is no flag --{error.flagname}{hint}. See das-jax --help."
        ) from error
    except flags.Error as error:
        raise UserError(f"{error}. See das-jax --help.") from error
    if command not in COMMANDS:
        hint = did_you_mean(command, COMMANDS)
        raise UserError(
            f"There is no command {command!r}{hint}. Choose from {', '.join(COMMANDS)}."
        )
    if extra:
        raise UserError(
            f"{extra[0]!r} belongs to no flag. Write --flag=VALUE, in quotes if it has spaces."
        )

    given: dict[str, Any] = {name: values[name].value for name in values if values[name].present}
    models, pair = given.get("model", []), command == "compare"
    if models and len(models) != 1 + pair:
        wanted = "two --model, the old and then the new" if pair else "one --model"
        raise UserError(f"--model is given {len(models)} times. {command} takes {wanted}.")
    for name in given.keys() & FLAGS.keys():
        if values[name].present > 1 and FLAGS[name].value and not isinstance(given[name], list):
            raise UserError(f"--{name} is given {values[name].present} times. Give it once.")
    given |= {"model": models[-1]} if models else {}
    overrides: dict[str, Any] = {
        fields[name]: ",".join(value) if isinstance(value, list) else value
        for name, value in given.items()
        if name in fields
    }
    if "data" in given:
        first, *more = given["data"]
        overrides |= {"data.path": first} | ({"data.more_paths": tuple(more)} if more else {})
    _, required, optional, _ = COMMANDS[command]
    allowed = {*required, *optional}
    allowed |= {f"config.{FLAGS[name].field}" for name in allowed}
    for name in given.keys() - allowed:
        if not (name.startswith("config.") and "config" in allowed):
            raise UserError(f"{command} does not take --{name}. See das-jax {command} --help.")
    for name in required:
        if not overrides.get(FLAGS[name].field, given.get(name)):
            raise UserError(f"{command} needs --{name}={FLAGS[name].value}. {FLAGS[name].help}")
    options = {name: value for name, value in given.items() if name not in fields}
    return command, options | ({"old_model": models[0]} if pair else {}), overrides
