"""`das-jax serve`: the model over HTTP."""

import ipaddress
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Annotated, Any

import anyio
import anyio.to_thread
import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from das_jax import __version__
from das_jax.classifier import results
from das_jax.classifier.model import Model
from das_jax.data.examples import Example, Text, with_masks
from das_jax.inference import folder
from das_jax.reports import cards
from das_jax.reports.explain_page import served_page
from das_jax.reports.origin import Origin
from das_jax.support import files, limits, parallel
from das_jax.support.errors import UserError

_SMALL_CHARACTERS, _CHARACTERS_A_TURN, _CHARACTERS_A_RANK = 20_000, 200_000, 4
_INLINE_CHARACTERS = 1500
_NO_CONTENT_TYPE = "Send JSON with its header. For curl, add -H 'Content-Type: application/json'."

Label = str | int | float | bool


class PredictRequest(BaseModel):
    """Texts to classify."""

    model_config = ConfigDict(extra="forbid")
    texts: list[Annotated[str, Field(max_length=limits.TEXT_CHARACTERS)]] = Field(
        max_length=limits.REQUEST_TEXTS
    )
    masks: list[list[tuple[int, int]]] | None = Field(
        None, description="Each text's impermissible [start, end] spans, if the model needs them."
    )
    top_k: int = Field(1, ge=1, description="Adds prediction_2, probability_2 and so on.")


class ExplainRequest(PredictRequest):
    """Texts to explain."""

    label: Label | None = Field(None, description="Explain this label, not the predicted one.")
    against: Label | None = Field(None, description="Explain why the label and not this one.")


class Prediction(BaseModel):
    """The answer to one text."""

    model_config = ConfigDict(extra="allow")
    prediction: Label | list[Label] = Field(description="A list, if texts have several labels.")
    probability: float = Field(description="That the whole prediction is right.")
    abstain: bool
    reason: str = Field(description="unsure, unfamiliar or empty; blank for an answered text.")
    in_doubt: list[Label] = Field([], description="With several labels: those to check.")
    label_probabilities: dict[str, float] = Field({}, description="With several labels.")


class Token(BaseModel):
    """A token's place in its text, and its weights."""

    start: int = Field(description="An offset into the text, in Unicode code points.")
    end: int
    attention: float
    evidence: float


class LabelEvidence(BaseModel):
    """One of a text's several labels, with the weights of the tokens for it."""

    label: Label
    predicted: bool
    probability: float
    threshold: float
    score: float
    bias: float
    tokens: list[Token]


class Explanation(Prediction):
    """The answer to one text, with the weights of its tokens."""

    explained: Label
    score: float = Field(description="bias plus the sum of the evidence, unless approximate.")
    bias: float
    approximate: bool
    tokens: list[Token]
    labels: list[LabelEvidence] = Field([], description="Each predicted label, or one in doubt.")


class Predictions(BaseModel):
    """One answer a text, in order."""

    results: list[Prediction]


class Explanations(BaseModel):
    """One explanation a text, in order."""

    results: list[Explanation]


class Refusal(BaseModel):
    """Why a request was refused."""

    detail: str


class Admission:
    """Bounds the requests in flight, before their bodies are read, and answers 429 past that."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._free = {True: limits.LARGE_REQUESTS, False: limits.SMALL_REQUESTS}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Passes a request on, or refuses it."""
        if scope.get("method") != "POST":
            return await self._app(scope, receive, send)
        length = Headers(scope=scope).get("content-length")
        large = length is None or int(length) > limits.SMALL_REQUEST_BYTES
        if not self._free[large]:
            detail = {"detail": "The server is busy. Send the request again in a few seconds."}
            return await JSONResponse(detail, 429, {"Retry-After": "2"})(scope, receive, send)
        self._free[large] -= 1
        try:
            return await self._app(scope, receive, send)
        finally:
            self._free[large] += 1


def make_app(model: Model, hosts: list[str] | None = None, path: str = "das_jax") -> FastAPI:
    """Builds the web app. `hosts` are the names that requests may address; None allows any.

    The page calls the model after the last name in its `path`.
    """
    # FastAPI's own documentation pages load scripts from other sites.
    app = FastAPI(title="das_jax", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Admission)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=limits.REQUEST_BYTES)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)
    refusals: dict[int | str, Any] = {422: {"model": Refusal}, 413: {"description": "Too large"}}
    refusals[429] = {"model": Refusal, "description": "Too many requests are under way"}

    large_lane = anyio.CapacityLimiter(1)

    async def reply(request: PredictRequest, answer: Callable[[list[Text]], list[Any]]) -> Response:
        texts = with_masks(request.texts, request.masks)
        model.preprocessor.impermissible.check(map(Example.of, texts))

        def encoded(part: Sequence[Text]) -> bytes:
            return files.JSON_ENCODER.encode(answer(list(part)))[1:-1]

        def size(text: Text) -> int:
            return model.size(text) + _CHARACTERS_A_RANK * min(request.top_k, len(model.labels))

        async def body(lane: anyio.CapacityLimiter | None) -> AsyncIterator[bytes]:
            for number, part in enumerate(parallel.runs(texts, size, _CHARACTERS_A_TURN)):
                yield b"," if number else b'{"results":['
                yield await anyio.to_thread.run_sync(encoded, part, limiter=lane)
            yield b"]}"

        # Large requests take turns, a part at a time, so that small ones need not wait for them.
        if (total := sum(map(size, texts))) > _SMALL_CHARACTERS:
            return StreamingResponse(body(large_lane), media_type="application/json")
        if total * model.cost <= _INLINE_CHARACTERS:  # A thread would add a third to its time.
            return Response(b'{"results":[%b]}' % encoded(texts), media_type="application/json")
        return Response(b"".join([x async for x in body(None)]), media_type="application/json")

    @app.post("/predict", response_model=Predictions, responses=refusals)
    async def predict(request: PredictRequest) -> Response:
        """A label for each text, in order."""
        return await reply(
            request, lambda t: results.predictions(model, model.predict(t), request.top_k)
        )

    @app.post("/explain", response_model=Explanations, responses=refusals)
    async def explain(request: ExplainRequest) -> Response:
        """A label for each text, with each token's attention and evidence."""
        chosen = model.labels.chosen(request.label), model.labels.chosen(request.against)
        return await reply(request, lambda t: results.explain(model, t, *chosen, request.top_k))

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is compiled."""
        return {"status": "ready"}

    @app.get("/", include_in_schema=False)
    def page() -> HTMLResponse:
        return HTMLResponse(served_page(model, Origin.today(path)))

    @app.post("/card", include_in_schema=False)
    async def card(request: PredictRequest) -> Response:
        def answer(texts: list[Text]) -> list[str]:
            return [each.html for each in cards.explain_as_cards(model, map(Example.of, texts))]

        return await reply(request, answer)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> JSONResponse:
        if "json" not in request.headers.get("content-type", "").lower():
            return JSONResponse({"detail": _NO_CONTENT_TYPE}, 422)
        # Not FastAPI's own answer, which repeats the whole text.
        first = error.errors()[0]
        where = ascii(".".join(map(str, first["loc"]))[:80])
        return JSONResponse(
            {"detail": f'{where}: {first["msg"]}. Send JSON: {{"texts": ["..."]}}.'}, 422
        )

    @app.exception_handler(UserError)
    async def refused(_: Request, error: UserError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    return app


def serve(model: str, port: int = 8000, host: str = "127.0.0.1") -> None:
    """Compiles a model and answers requests until the process is stopped."""
    loaded = folder.load(model)
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each reply waits 40 ms.
    print("Compiling...")
    loaded.compile()
    bound, port = listener.getsockname()[:2]
    name = f"[{bound}]" if family == socket.AF_INET6 else bound
    # A page on another site can point its own name at loopback; such requests carry that name.
    hosts = ["localhost", name, host] if ipaddress.ip_address(bound).is_loopback else None
    config = uvicorn.Config(make_app(loaded, hosts, model), log_level="warning")
    print(f"Ready at http://{name}:{port}/")
    uvicorn.Server(config).run([listener])
