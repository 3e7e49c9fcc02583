"""The inbox's routes. No GET decides."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.resources import files
from typing import Any, cast, get_args
from urllib.parse import quote, urlencode

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from notebook_agent.engine.event_fields import Action
from notebook_agent.errors import Error, UsageError
from notebook_agent.runtime.context import Context
from notebook_agent.ui.cards.presenter import Presenter, as_json
from notebook_agent.ui.http.exchange import json_response, read_body, refusal_response
from notebook_agent.ui.http.inbox import screens
from notebook_agent.ui.http.inbox.desk import Desk
from notebook_agent.ui.http.inbox.guards import Hosts, TokenGuard

MOST_LISTED = 1000
_ACTIONS = [action for action in get_args(Action) if action != "expire"]
_TYPES = {"js": "text/javascript", "css": "text/css", "html": "text/html"}


def _desk(request: Request) -> Desk:
    return Desk(request.app.state.context, request.scope["reviewer"])


def _number(request: Request, name: str, default: float, least: float, most: float) -> float:
    try:
        if least <= (number := float(request.query_params.get(name, default))) <= most:
            return number
    except ValueError:
        pass
    raise UsageError(f"{name} takes a number from {least:,.0f} to {most:,.0f}.")


def _overview(request: Request) -> Response:
    return json_response(_desk(request).overview())


def _requests(request: Request) -> Response:
    name, most = request.query_params.get("name"), int(_number(request, "limit", MOST_LISTED, 1, MOST_LISTED))
    page = _desk(request).waiting(name, int(_number(request, "after", 0, 0, 1e15)), most)
    following = urlencode({"after": page.after, "limit": most} | ({"name": name} if name else {}))
    return json_response(page.requests, headers={"Link": f'<requests?{following}>; rel="next"'} if page.after else None)


def _decisions(request: Request) -> Response:
    before, most = _number(request, "before", 1e15, 0, 1e15), int(_number(request, "limit", 100, 1, MOST_LISTED))
    return json_response(_desk(request).decisions(before, most))


async def _decide(request: Request) -> Response:
    fields = await read_body(request, ("action", "text", "edit"))
    action, text = fields.given.get("action"), fields.given.get("text") or ""
    if action not in _ACTIONS or not isinstance(text, str):
        raise UsageError(f'"action" must be one of {", ".join(_ACTIONS)}, and "text" must be text.')
    arguments = request.path_params["id"], cast("Action", action), text, fields.given.get("edit")
    return json_response(await run_in_threadpool(_desk(request).decide, *arguments))


def _file(request: Request) -> Response:
    """Serve a request's file as a download. Whatever it holds, a browser only saves it."""
    file = _desk(request).file(request.path_params["id"], request.path_params["number"])
    disposition = f"attachment; filename*=UTF-8''{quote(file.name, safe='', errors='replace')}"
    return Response(file.bytes, headers={"Content-Disposition": disposition}, media_type="application/octet-stream")


def _with_state(presenter: Presenter, reply: Mapping[str, object]) -> Response:
    return Response(f'{{"state":{presenter.screen()},{as_json(reply)[1:]}', media_type="application/json")


async def _open_screen(request: Request) -> Response:
    given, desk = (await read_body(request, ("request", "queue"))).given, _desk(request)
    if len(given) != 1 or not isinstance(named := next(iter(given.values())), str) or not named.isprintable():
        raise UsageError('name either a "request" or a "queue".')
    presenter = await run_in_threadpool(screens.card if "request" in given else screens.queue, desk, named)
    return _with_state(presenter, {"screen": request.app.state.screens.add(desk.reviewer, presenter)})


def _screen(request: Request) -> Presenter:
    found: Presenter = request.app.state.screens.get(request.scope["reviewer"], request.path_params["screen"])
    return found


def _look(request: Request) -> Response:
    (presenter := _screen(request)).refresh()
    return _with_state(presenter, {"screen": request.path_params["screen"]})


async def _tell(request: Request) -> Response:
    envelope, presenter = (await read_body(request, ("id", "message", "query"))).given, _screen(request)
    if not isinstance(envelope.get("message", envelope.get("query")), dict):
        raise UsageError('a screen takes a "message" or a "query".')
    return _with_state(presenter, await run_in_threadpool(presenter.answer, envelope))


def _static_routes() -> list[Route]:
    """Return the routes of the page, its scripts and its styles.

    Each has the path that it has in the package, so that the modules' imports hold for a linter too.
    """

    def serving(path: str, source: Any) -> Route:
        body, kind = source.read_bytes(), _TYPES[source.name.rpartition(".")[2]]
        return Route(path, lambda _: Response(body, media_type=kind))

    page = files("notebook_agent.ui.http.inbox") / "page"
    folders = {"http/inbox/page": page, "cards/front": files("notebook_agent.ui.cards") / "front"}
    sources = {f"/{name}/{it.name}": it for name, folder in folders.items() for it in folder.iterdir()}
    scripts = [serving(path, source) for path, source in sources.items() if path.endswith((".js", ".css"))]
    return [serving("/", page / "index.html"), *scripts]


def create_app(context: Context, hosts: Hosts) -> Starlette:
    static = _static_routes()
    routes = [
        Route("/inbox/overview", _overview),
        Route("/inbox/requests", _requests),
        Route("/inbox/requests/{id}", _decide, methods=["POST"]),
        Route("/inbox/requests/{id}/files/{number:int}", _file),
        Route("/inbox/decisions", _decisions),
        Route("/inbox/screens", _open_screen, methods=["POST"]),
        Route("/inbox/screens/{screen}", _look),
        Route("/inbox/screens/{screen}", _tell, methods=["POST"]),
    ]
    app = Starlette(
        routes=[*static, *routes],
        middleware=[Middleware(TokenGuard, context.database, hosts, [route.path for route in static])],
        exception_handlers={HTTPException: refusal_response, Error: refusal_response},
    )
    app.state.context, app.state.screens = context, screens.Screens()
    return app
