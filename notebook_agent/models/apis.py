"""Which module speaks to an endpoint."""

from __future__ import annotations

from notebook_agent.models import chat_completions, messages_api, pydantic_api
from notebook_agent.models.endpoints import Endpoint
from notebook_agent.models.protocol import Api

_APIS: dict[str, Api] = {"messages": messages_api, "chat_completions": chat_completions, "pydantic_ai": pydantic_api}


def api_of(endpoint: Endpoint) -> Api:
    return _APIS[endpoint.service.api]
