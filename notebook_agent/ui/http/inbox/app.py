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
from notebook_agent.ui.cards.shown_values import Layout
from notebook_agent.ui.http.exchange import json_response, read_body, refusal_response
from notebook_agent.ui.http.inbox import lists, record, screens
from notebook_agent.ui.http.inbox.desk import Desk, Overview
from notebook_agent.ui.http.inbox.guards import Hosts, TokenGuard
from notebook_agent.ui.http.inbox.standing import without_commands

MOST_LISTED = 1000
_MOST_SEARCHED = 200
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
    return json_response(Overview(you=request.scope["reviewer"]))


def _requests(request: Request) -> Response:
    name, most = request.query_params.get("name"), int(_number(request, "limit", MOST_LISTED, 1, MOST_LISTED))
    page = _desk(request).waiting(name, int(_number(request, "after", 0, 0, 1e15)), most)
    following = urlencode({"after": page.after, "limit": most} | ({"name": name} if name else {}))
    return json_response(page.requests, headers={"Link": f'<requests?{following}>; rel="next"'} if page.after else None)


def _typed(value: object) -> Response:
    return Response(as_json(value), media_type="application/json")


def _lists(request: Request) -> Response:
    given, page = request.query_params, int(_number(request, "page", 1, 1, 1e9)) - 1
    list_name = next((name for name in lists.LISTS if name == given.get("list")), None)
    if len(words := given.get("search", "").strip()) > _MOST_SEARCHED:
        raise UsageError(f"a search takes up to {_MOST_SEARCHED} characters.")
    return _typed(lists.show(_desk(request), lists.ListQuery(list_name, given.get("name", ""), words, page)))


def _record(request: Request) -> Response:
    return _typed(record.page(_desk(request), request.path_params["id"], Layout()))


def _more_rows(request: Request) -> Response:
    record.page(_desk(request), request.path_params["id"], layout := Layout())
    try:
        return _typed({"rows": layout.rows(request.path_params["table"], request.path_params["start"])})
    except IndexError:
        raise HTTPException(404, "this record has no such table.") from None


def _reopen(request: Request) -> Response:
    _desk(request).reopen(request.path_params["id"])
    return _record(request)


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
    return _typed({"state": screens.state_for_reviewer(presenter), **reply})


async def _open_screen(request: Request) -> Response:
    given, desk = (await read_body(request, ("request", "queue"))).given, _desk(request)
    if len(given) != 1 or not isinstance(named := next(iter(given.values())), str) or not named.isprintable():
        raise UsageError('name either a "request" or a "queue".')
    screen = await run_in_threadpool(screens.card if "request" in given else screens.queue, desk, named)
    return _with_state(screen.presenter, {"screen": request.app.state.screens.add(desk.reviewer, screen)})


def _screen(request: Request) -> Presenter:
    found: Presenter = request.app.state.screens.get(_desk(request), request.path_params["screen"])
    return found


def _look(request: Request) -> Response:
    (presenter := _screen(request)).refresh()
    return _with_state(presenter, {"screen": request.path_params["screen"]})


async def _tell(request: Request) -> Response:
    envelope = (await read_body(request, ("id", "message", "query"))).given
    presenter = await run_in_threadpool(_screen, request)
    if not isinstance(envelope.get("message", envelope.get("query")), dict):
        raise UsageError('a screen takes a "message" or a "query".')
    return _with_state(presenter, await run_in_threadpool(presenter.answer, envelope, shows_prints=False))


def _refusal(request: Request, error: Exception) -> Response:
    """Answer with the error. Only a program is told the commands in it, and not the page's reader."""
    is_for_program = request.scope["path"].startswith("/inbox/requests")
    return refusal_response(request, error, str if is_for_program else without_commands)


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
        Route("/inbox/lists", _lists),
        Route("/inbox/records/{id}", _record),
        Route("/inbox/records/{id}/tables/{table:int}/{start:int}", _more_rows),
        Route("/inbox/records/{id}/reopen", _reopen, methods=["POST"]),
        Route("/inbox/screens", _open_screen, methods=["POST"]),
        Route("/inbox/screens/{screen}", _look),
        Route("/inbox/screens/{screen}", _tell, methods=["POST"]),
    ]
    app = Starlette(
        routes=[*static, *routes],
        middleware=[Middleware(TokenGuard, context.database, hosts, [route.path for route in static])],
        exception_handlers={HTTPException: refusal_response, Error: _refusal},
    )
    app.state.context, app.state.screens = context, screens.Screens()
    return app
