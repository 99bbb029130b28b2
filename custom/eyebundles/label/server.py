"""Label's web application, closed to other sites. It has no login, and by default any web page may call it."""

from typing import Any

from monailabel.app import app as label_app
from starlette.requests import Request
from starlette.responses import PlainTextResponse

from eyebundles.label.app import WANTS_ONLY_THE_MASK

LOCAL_HOSTS = ("127.0.0.1", "localhost")


async def app(scope: dict[str, Any], receive: Any, send: Any) -> None:
    if scope["type"] == "http":
        request = Request(scope)
        own_origin = f"http://{request.headers.get('host')}"
        if request.url.hostname not in LOCAL_HOSTS or request.headers.get("origin", own_origin) != own_origin:
            return await PlainTextResponse("only programs on this computer may call", 403)(scope, receive, send)
        WANTS_ONLY_THE_MASK.set(request.query_params.get("output") == "image")
    return await label_app(scope, receive, send)
