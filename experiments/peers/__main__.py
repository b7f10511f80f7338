"""NAME train DATA MODEL SETTING SEED BUDGET; NAME predict MODEL IN OUT; or NAME serve MODEL"""

import importlib
import itertools
import json
import sys
from pathlib import Path

from experiments.peers import Job


def main(name: str, command: str, *arguments: str) -> None:
    peer = importlib.import_module(f"experiments.peers.{name}")
    if command == "train":
        data, folder, setting, seed, budget = arguments
        Path(folder).mkdir(parents=True)
        peer.train(Job(Path(data), Path(folder), int(seed), float(budget)), **json.loads(setting))
        return
    if command == "serve":
        from experiments.peers.server import serve

        return serve(peer.load(Path(*arguments)))
    model, source, out = map(Path, arguments)
    predict = peer.load(model)
    with source.open("rb") as lines, out.open("w", encoding="utf-8") as file:
        while rows := list(map(json.loads, itertools.islice(lines, 10_000))):
            for row, label in zip(rows, predict([row["text"] for row in rows]), strict=True):
                file.write(json.dumps(row | {"prediction": label}, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
