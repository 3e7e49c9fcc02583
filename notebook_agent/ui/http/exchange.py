"""What every route shares: reading a body and a token, and answering in JSON with the status of an error."""

from __future__ import annotations

import json
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Scope

from notebook_agent.base import files, jsondoc, limits
from notebook_agent.base.values import dumps
from notebook_agent.definitions.project.fields import Fields
from notebook_agent.errors import (
    Busy,
    CheckFailed,
    DecisionError,
    NotAllowed,
    NotTaken,
    Place,
    ProjectError,
    RunFailed,
    UsageError,
)

_STATUSES = (
    (NotAllowed, 403),
    (NotTaken, 503),
    (DecisionError, 410),
    (Busy, 409),
    (CheckFailed, 422),
    (UsageError, 400),
    (RunFailed, 502),
)


def as_ascii_json(value: Any) -> str:
    return json.dumps(json.loads(dumps(value)))  # All ASCII, so that no character of a text can end an event's line.


def json_response(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(as_ascii_json(value), status, headers, "application/json")


def refusal_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return json_response({"error": error.detail}, error.status_code, error.headers)
    return json_response(
        {"error": str(error)}, next((status for kind, status in _STATUSES if isinstance(error, kind)), 500)
    )


async def read_body(request: Request, keys: tuple[str, ...]) -> Fields:
    raw = bytearray()
    try:
        async for chunk in request.stream():
            raw += chunk
            if len(raw) > limits.HTTP_BODY_BYTES:
                raise HTTPException(
                    413, f"the body is larger than the limit of {limits.HTTP_BODY_BYTES:,} bytes. Send less."
                )
        given = jsondoc.load(files.decode(bytes(raw), "the body"), "the body") if raw.strip() else {}
        fields = Fields(given, "", Place("the body"))
        if given and not keys:
            raise fields.fault(None, "a proposal is confirmed by its id alone.", next_step="Send no arguments.")
        fields.only(keys)
    except (ProjectError, ClientDisconnect) as error:
        raise HTTPException(400, str(error)) from None
    return fields


def bearer_token(scope: Scope) -> bytes | None:
    scheme, _, token = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
    return bytes(token.strip()) if scheme.lower() == b"bearer" else None


def unauthorized() -> Response:
    return json_response(
        {"error": "the token is missing or wrong. Send the header Authorization: Bearer TOKEN"},
        401,
        {"WWW-Authenticate": "Bearer"},
    )
