"""Where a model's calls go, and with which credentials."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import digest
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.parts import DEFAULT_MODEL, Model, Settings
from notebook_agent.errors import ProjectError
from notebook_agent.models import services
from notebook_agent.models.services import Service

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SHORTEST_SECRET = 6


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Holds the name of the key and not the key, so that it can be sent to a worker."""

    service: Service = services.ANTHROPIC
    own_key_name: str | None = None
    base_url: str | None = None  # As the config gives it.
    client: Any = None
    is_keyless: bool = False  # A model's own server, for which no key is named.

    @property
    def key_name(self) -> str:
        return self.own_key_name or self.service.key_name

    @property
    def url(self) -> str | None:
        """The base URL that calls go to. None stands for the SDK's own default."""
        if self.client is not None:
            return str(self.client.base_url)
        url = self.base_url or os.environ.get(self.service.url_name) or self.service.base_url
        if url and self.service == services.AZURE and not urlsplit(url).path.strip("/"):
            return f"{url.rstrip('/')}/openai/v1"  # Azure's portal shows the host alone.
        return url

    @property
    def host(self) -> str:
        return _host_of(self.url or "")

    @property
    def is_local(self) -> bool:
        return self.host in _LOOPBACK

    @property
    def is_openais_own(self) -> bool:
        is_there = self.url is None or f".{self.host}".endswith(".api.openai.com")
        return is_there and self.service in (services.OPENAI, services.RESPONSES)

    @property
    def credentials_advice(self) -> str:
        own = "Check the credentials of the client" if self.client is not None else f"Check the key in {self.key_name}"
        return self.service.credentials_advice or own

    def account(self) -> str:
        """Return a digest of the URL and the key.

        It tells whether two calls went to the same place with the same key, and gives neither away.
        """
        key = getattr(self.client, "api_key", None) if self.client is not None else self.key()
        return digest([(self.url or "").rstrip("/"), str(key)])[:12]

    def key(self) -> str:
        if self.is_keyless:
            return "none"
        key = os.environ.get(self.key_name, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ProjectError(f"{self.key_name} holds characters that no key has.", next_step="Set it again.")
        return key

    def needed_key(self) -> str:
        """Return the key, or a stand-in for a server of the user's own. Raises ProjectError if it is missing."""
        is_own_server = self.base_url and not self.own_key_name and self.service.key_name == services.OPENAI.key_name
        if not (key := self.key()) and not (self.is_local or is_own_server):
            raise self.lacks_key()
        return key or "none"

    def lacks_key(self) -> ProjectError:
        return ProjectError(
            "a live run needs a key.",
            next_step=f"Set {self.key_name} in the environment (for a local server, any text will do), or "
            "pass client= to na.load. To go on without one, leave out --live, and fixtures answer.",
        )

    def scrub(self, text: str) -> str:
        """Take the key and the client's own headers out of an error's text, which a server may have echoed."""
        client = self.client
        secrets = [os.environ.get(name) for name in (self.key_name, "ANTHROPIC_AUTH_TOKEN")]
        secrets += [line.partition(":")[2] for line in os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()]
        secrets += [getattr(client, name, None) for name in ("api_key", "auth_token", "aws_secret_key", "access_token")]
        secrets += dict(getattr(client, "_custom_headers", None) or {}).values()
        for secret in secrets:
            if isinstance(secret, str) and len(secret.strip()) >= _SHORTEST_SECRET:
                text = text.replace(secret.strip(), "[hidden]")
        return text


@lru_cache(maxsize=64)
def _host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def locate(model: Model, settings: Settings, client: Any) -> tuple[Model, Endpoint]:
    """The model under the id that its service knows, and its endpoint. Raises Unfit."""
    endpoint = _endpoint(model, settings, client)
    if endpoint.service == services.AZURE and endpoint.url is None:
        raise Unfit('provider.type "azure" needs a base_url, such as "https://NAME.openai.azure.com"')
    if endpoint.is_openais_own and endpoint.client is None:  # Pydantic AI cannot use a synchronous client.
        endpoint = replace(endpoint, service=services.RESPONSES)
    if model.id != DEFAULT_MODEL:
        return model, endpoint
    if default := endpoint.service.default_model:
        return model._replace(id=default), endpoint
    if any(named.id == model.id for named in settings.models.values()):
        return model, endpoint
    raise Unfit(f'provider.type "{endpoint.service.name}" has no default model. Name one under models: in the config')


def of_project(settings: Settings, client: Any) -> Endpoint:
    provider = settings.provider
    return Endpoint(services.BY_TYPE.get(provider.type or "", services.ANTHROPIC), provider.api_key_env, None, client)


def _endpoint(model: Model, settings: Settings, client: Any) -> Endpoint:
    shared, own = settings.provider, model.provider
    usual = shared.type or ("openai" if services.of_client(client) == services.OPENAI else "anthropic")
    if (service := services.BY_TYPE.get(kind := own.type or usual)) is None:
        raise Unfit(f'provider.type "{kind}" cannot run live.{suggest(kind, services.BY_TYPE)}')
    if kind != usual or own.base_url:  # The project's key and client are for the project's server alone.
        return Endpoint(service, own.api_key_env, own.base_url, is_keyless=kind == usual and not own.api_key_env)
    if client is not None and own.api_key_env:
        raise Unfit("its model has a key of its own, which client= cannot use. Give that model a base_url too")
    if client is not None and service.api == "pydantic_ai":
        raise Unfit(f'provider.type "{kind}" takes no client=. Leave one of them out')
    if client is not None:
        if (actual := services.of_client(client)).api != service.api:
            raise Unfit(f'provider.type is "{kind}", but client= is a {type(client).__name__}. Make them agree')
        return Endpoint(actual if service.api == "messages" else service, shared.api_key_env, shared.base_url, client)
    return Endpoint(service, own.api_key_env or shared.api_key_env, shared.base_url)
