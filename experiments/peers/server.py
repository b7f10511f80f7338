"""A peer behind the product's web framework and server, with none of the product's checks."""

import socket

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from experiments.peers import Predict


class Request(BaseModel):
    texts: list[str]


def serve(predict: Predict) -> None:
    app = FastAPI()

    @app.post("/predict")
    async def answer(request: Request) -> dict[str, list[str]]:
        return {"results": predict(request.texts)}

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"Ready at http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
