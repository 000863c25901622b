"""The routes, as a FastAPI application."""

import asyncio
import contextlib
import importlib.resources
import json
from collections.abc import AsyncIterator
from typing import Any

import prometheus_client as prometheus
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

import t2t_lite
from t2t_lite import templates
from t2t_lite.errors import UserError
from t2t_lite.serving import messages, predict
from t2t_lite.serving.batcher import Batcher, Job
from t2t_lite.serving.gate import Gate, Meters, refusal
from t2t_lite.serving.jobs import Jobs

__all__: list[str] = []

_ONLY_OUR_OWN = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_REFUSALS: dict[int | str, dict] = {
    "4XX": {
        "model": messages.ErrorAnswer,
        "description": "400 for a mistake, 401 for the key, 413 for size",
    },
    503: {"model": messages.ErrorAnswer, "description": "The queue is full"},
}


def application(jobs: Jobs, api_key: str | None) -> FastAPI:
    meters = Meters()
    batcher = Batcher(jobs.limits.max_queued_lines, meters.batches.observe)
    meters.queued.set_function(lambda: batcher.waiting)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with batcher:
            yield

    # FastAPI's own pages for the description come from another host.
    app = FastAPI(
        title="t2t-server",
        version=t2t_lite.__version__,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
    )
    app.add_middleware(Gate, api_key, jobs.limits.max_body_bytes, batcher.check_room, meters)
    for kind in (UserError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _refuse)
    _add_model_routes(app, jobs, batcher)
    _add_own_routes(app, meters)
    return app


async def _refuse(_: Request, error: Any) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, f"{error.detail}. See /docs.")
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][1:]))
        if not place or first["type"] == "json_invalid":
            return refusal(400, "Send a JSON object, with Content-Type: application/json.")
        return refusal(400, f"{place:.100}: {first['msg']}. See /docs.")
    return refusal(getattr(error, "status", 400), str(error))


def _add_model_routes(app: FastAPI, jobs: Jobs, batcher: Batcher) -> None:
    problem = jobs.model._problem

    async def done(job: Job) -> list:
        return await asyncio.wrap_future(batcher.submit(job))

    @app.post("/v1/decode", response_model=messages.DecodeAnswer, responses=_REFUSALS)
    async def decode(request: messages.DecodeRequest) -> Any:
        """The outputs for each input, as t2t-decoder gives them."""
        changes = request.model_dump(exclude={"inputs", "prefixes"}, exclude_none=True)
        found = await done(jobs.decoding(request.inputs, request.prefixes, changes))
        return {"outputs": [[output._asdict() for output in outputs] for outputs in found]}

    @app.post("/v1/score", response_model=messages.ScoreAnswer, responses=_REFUSALS)
    async def score(request: messages.ScoreRequest) -> Any:
        """How likely the model finds each target, whole and by piece."""
        found = await done(jobs.scoring(request.inputs, request.targets))
        return {"scores": [{"score": sum(each.log_probs), **each._asdict()} for each in found]}

    @app.post("/v1/attention", response_model=messages.AttentionAnswer, responses=_REFUSALS)
    async def attention(request: messages.AttentionRequest) -> Any:
        """Where a Transformer looks in an input while it writes an output."""
        [found] = await done(jobs.attending(request.input, request.output))
        weights = found.mean.astype(float).round(4).tolist()
        return vars(found) | {"weights": weights, "alignment": found.alignment()}

    @app.get("/v1/model", response_model=messages.ModelAnswer)
    async def model() -> Any:
        """What the model takes and gives, and the server's limits."""
        kinds = {"inputs": None} | {name: problem.feature(name).kind for name in problem.modality}
        return {**kinds, "beam_size": jobs.usual.beam_size, "limits": vars(jobs.limits)}

    @app.post("/v1/models/{name:path}:predict", responses=_REFUSALS)
    async def tensorflow_serving(name: str, request: Request) -> Response:
        """TensorFlow Serving's route, with Tensor2Tensor's signature. Any name and version do."""
        rows, as_instances = predict.read(await request.body(), problem)
        found = await done(jobs.searching(rows))
        answer = predict.answer(found, problem, jobs.usual._searched, as_instances)
        return Response(json.dumps(answer), media_type="application/json")


def _add_own_routes(app: FastAPI, meters: Meters) -> None:
    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded, however full the queue is. It needs no key."""
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        content = prometheus.generate_latest(meters.registry)
        return Response(content, media_type=prometheus.CONTENT_TYPE_LATEST)

    def add_file(path: str, content: str, kind: str, headers: dict[str, str]) -> None:
        async def file() -> Response:
            return Response(content, headers=headers, media_type=f"text/{kind}")

        app.add_api_route(path, file, include_in_schema=False)

    folder = importlib.resources.files("t2t_lite.serving") / "page"
    page, script, style = (
        (folder / name).read_text("utf-8") for name in ("index.html", "page.js", "page.css")
    )
    add_file("/", page, "html", _ONLY_OUR_OWN)
    add_file("/page.js", script, "javascript", _ONLY_OUR_OWN)
    add_file("/style.css", templates.render("style.css") + style, "css", _ONLY_OUR_OWN)
    add_file("/docs", templates.render("api.html", **app.openapi()), "html", {})
