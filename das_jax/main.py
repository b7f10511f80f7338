"""The command line: `das-jax` and `python -m das_jax.main`. It only parses and calls."""

import contextlib
import gc
import importlib
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from das_jax import __version__
from das_jax import config as configs
from das_jax.cli.flags import COMMANDS, parse, usage
from das_jax.support.errors import UserError, reported


def main(arguments: list[str]) -> None:
    """Runs the command that the arguments name."""
    if not arguments or {"--help", "-h", "--helpfull"} & set(arguments) or arguments[0] == "help":
        return print(usage(next((word for word in arguments if word in COMMANDS), None)))
    if arguments == ["--version"]:
        return print(f"das-jax {__version__}")
    command, options, overrides = parse(arguments)
    preset = options.pop("config", None)
    if options.get("forbid") == "":  # As from an unset shell variable; it must not pass a gate.
        raise UserError("--forbid is empty. Give a file with one word or phrase a line.")
    if command == "train" and "forbid" in options:
        overrides |= {"deception": {"words": options["forbid"], "remove": True}}
    config = configs.load(preset, overrides)
    if "forbid" in options and config.deception.weight:
        print("--forbid removes the words, so there is none to hide: deception.weight is set to 0.")
        config.deception.weight = 0.0
    if command == "calibrate" and "abstain.target_accuracy" in overrides:
        options["target"] = config.abstain.target_accuracy
    for name in options.keys() & {"out", "workdir", "store"}:
        options[name] = Path(options[name]).expanduser()

    # Each command imports what it needs, and no more.
    from das_jax.cli import outputs, process
    from das_jax.inference import folder

    process.tune()
    lists = config.keywords.file, config.text.dictionary, config.deception.words
    names = config.data.path, *config.data.more_paths, *lists, options.get("forbid")
    inputs = [Path(name).expanduser() for name in names if name]
    overwrite = options.pop("overwrite", False)
    with contextlib.ExitStack() as stack:
        if command == "calibrate":
            folder.check_new(options["out"])
        elif "out" in options:
            outputs.check_out(options["out"], COMMANDS[command].endings, inputs)
            stack.enter_context(outputs.claimed(options["out"], command, overwrite))
        stack.enter_context(outputs.as_private_as(inputs, options.get("model")))
        return _call(command, config, preset, options)


def _call(command: str, config: ConfigDict, preset: str | None, options: dict[str, Any]) -> None:
    if command == "train":
        from das_jax.cli.train import train
        from das_jax.training import hosts

        joined = hosts.join(*map(options.get, ("coordinator", "processes", "process_id")))
        name = Path(preset or config.data.path).stem or "run"
        train(config, options.get("workdir"), name, store=options.get("store"), hosts=joined)
    elif command == "serve":
        from das_jax.server import serve

        serve(**options)
    else:
        from das_jax.inference.folder import holds_translator

        name = command.replace("explain", "predict")
        if command in ("predict", "evaluate") and holds_translator(options["model"]):
            name = "sequences"
        module = importlib.import_module(f"das_jax.cli.{name}")
        model = [options.pop("model")] if "model" in options else []
        getattr(module, command)(config, *model, **options)


def _unless_late_callback(fault: Any) -> None:
    """After a checkpoint fails, TensorStore's other reads and writes report to a closed loop."""
    if str(fault.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(fault)


def run() -> None:
    """Runs the program in a process of its own, and ends with one line on a user's error."""
    gc.set_threshold(100_000)  # Imports and rows make millions of objects, and hardly any cycles.
    for stream in sys.stdout, sys.stderr:  # A Chinese label must not stop a run on any console.
        stream.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    # After `os._exit`, Python's helper process frees the libraries' locks, and would warn of it.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    sys.unraisablehook = _unless_late_callback
    try:
        with reported():
            main(sys.argv[1:])
    except BaseException as end:
        status = end.code if isinstance(end, SystemExit) else traceback.format_exc()
        if isinstance(status, str):
            print(status, file=sys.stderr)
        # Python would wait for the SVM's thread, and JAX for processes that may be gone.
        os._exit(status if isinstance(status, int) else 1)
    gc.freeze()  # Or Python would search all those objects for cycles once more as it exits.


if __name__ == "__main__":
    run()
