"""Label's web application, closed to other sites. It has no login, and by default any web page may call it."""

from typing import Any

from monailabel.app import app as label_app
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse

from eyebundles.integrations.label.app import REFUSALS

LOCAL_HOSTS = ("127.0.0.1", "localhost")


async def app(scope: dict[str, Any], receive: Any, send: Any) -> None:
    if scope["type"] != "http":
        return await label_app(scope, receive, send)
    request = Request(scope)
    own_origin = f"http://{request.headers.get('host')}"
    if request.url.hostname not in LOCAL_HOSTS or request.headers.get("origin", own_origin) != own_origin:
        return await PlainTextResponse("only programs on this computer may call", 403)(scope, receive, send)
    refusals: list[str] = []
    REFUSALS.set(
        refusals if request.url.path.startswith("/infer/") and request.query_params.get("output") != "json" else None
    )

    async def send_unless_refused(message: Any) -> None:
        if not refusals:
            await send(message)

    await label_app(scope, receive, send_unless_refused)
    if refusals:
        await JSONResponse({"detail": refusals[0]}, 422)(scope, receive, send)
