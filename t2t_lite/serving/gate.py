"""What every request passes before its route: the key, the size of its body, and the meters."""

import hmac
import json
import time
from collections.abc import Callable

import prometheus_client as prometheus
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from t2t_lite.serving.limits import RefusalError

__all__: list[str] = []

_OPEN_PATHS = {"/", "/page.js", "/style.css", "/docs", "/openapi.json", "/health"}
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def refusal(status: int, message: str) -> Response:
    return Response(json.dumps({"error": message}), status, _ADVICE.get(status), "application/json")


class Meters:
    """What `/metrics` tells."""

    def __init__(self) -> None:
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        own: dict = {"namespace": "t2t", "registry": self.registry}
        self.requests = prometheus.Counter("requests", "Answers.", ["route", "status"], **own)
        self.seconds = prometheus.Histogram("request_seconds", "Their time.", ["route"], **own)
        sizes = [2**power for power in range(8)]
        self.batches = prometheus.Histogram("batch_lines", "In a call.", buckets=sizes, **own)
        self.queued = prometheus.Gauge("queued_lines", "Lines that are waiting.", **own)


class Gate:
    """ASGI middleware. `check_room` refuses a request, unread, while no line would fit."""

    def __init__(
        self,
        app: ASGIApp,
        api_key: str | None,
        most_bytes: int,
        check_room: Callable[[int], None],
        meters: Meters,
    ) -> None:
        self._app, self._key, self._most_bytes = app, api_key, most_bytes
        self._check_room, self._meters = check_room, meters

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            self._admit(scope)
            await self._app(scope, await self._read(receive), noting)
        except RefusalError as error:
            await refusal(error.status, str(error))(scope, receive, noting)
        finally:
            route = getattr(scope.get("route"), "path", "none")  # Never the client's own text.
            self._meters.requests.labels(route, status).inc()
            self._meters.seconds.labels(route).observe(time.perf_counter() - started)

    def _admit(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        if self._key and scope["path"] not in _OPEN_PATHS:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            given = token.strip() if scheme.lower() == "bearer" else headers.get("x-api-key", "")
            if not hmac.compare_digest(given.encode(), self._key.encode()):
                raise RefusalError(401, "Send the API key, as Authorization: Bearer KEY.")
        self._check_size(int(headers.get("content-length", 0)))
        if scope["method"] == "POST":
            self._check_room(1)

    def _check_size(self, size: int) -> None:
        if size > self._most_bytes:
            raise RefusalError(413, f"The request has over {self._most_bytes:,} bytes. Split it.")

    async def _read(self, receive: Receive) -> Receive:
        """Takes in the whole body, which may not have told its size, and hands it on."""
        body, has_more = bytearray(), True
        while has_more:
            part = await receive()
            if part["type"] != "http.request":
                raise RefusalError(400, "The client has gone.")
            body += part.get("body", b"")
            self._check_size(len(body))
            has_more = part.get("more_body", False)
        waiting: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def again() -> Message:
            return waiting.pop() if waiting else await receive()

        return again
