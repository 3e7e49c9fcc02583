"""The services that a model can be reached at, and how they differ."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from notebook_agent.definitions.parts import DEFAULT_MODEL


@dataclass(frozen=True, slots=True)
class Service:
    name: str
    api: Literal["messages", "chat_completions", "pydantic_ai"]
    price_list: str  # Its id in genai-prices.
    default_model: str | None = None
    key_name: str = ""
    base_url: str | None = None
    url_name: str = ""  # The environment variable that can hold its base URL.
    extra: str = "openai"  # Which one brings its SDK, if Pydantic AI speaks to it.
    has_batches: bool = False
    credentials_advice: str = ""  # For a service that takes no key of ours.
    model_advice: str = "Check the model's id and provider.base_url"


ANTHROPIC = Service(
    "anthropic",
    "messages",
    "anthropic",
    DEFAULT_MODEL,
    "ANTHROPIC_API_KEY",
    url_name="ANTHROPIC_BASE_URL",
    has_batches=True,
)
OPENAI = Service("openai", "chat_completions", "openai", key_name="OPENAI_API_KEY", url_name="OPENAI_BASE_URL")
RESPONSES = Service("openai-responses", "pydantic_ai", "openai", key_name="OPENAI_API_KEY", url_name="OPENAI_BASE_URL")
AZURE = Service(
    "azure",
    "chat_completions",
    "azure",
    key_name="AZURE_OPENAI_API_KEY",
    url_name="AZURE_OPENAI_ENDPOINT",
    model_advice="Check provider.base_url, and that the model's id is the name of your deployment",
)
GOOGLE = Service("google", "pydantic_ai", "google", key_name="GOOGLE_API_KEY", extra="google")
MISTRAL = Service("mistral", "pydantic_ai", "mistral", key_name="MISTRAL_API_KEY", extra="mistral")
OPENROUTER = Service(
    "openrouter",
    "chat_completions",
    "openrouter",
    key_name="OPENROUTER_API_KEY",
    base_url="https://openrouter.ai/api/v1",
    url_name="OPENROUTER_BASE_URL",
)
BY_TYPE = {service.name: service for service in (ANTHROPIC, OPENAI, RESPONSES, OPENROUTER, AZURE, GOOGLE, MISTRAL)}


def _bedrock(default_model: str) -> Service:
    return Service(
        "Bedrock",
        "messages",
        "aws",
        default_model,
        credentials_advice="Check the client's AWS credentials and region, and that they may invoke this model",
        model_advice=f'Check the region, and use Bedrock\'s own id of the model, such as "{default_model}"',
    )


_BY_CLIENT = {
    "AnthropicBedrock": _bedrock(f"global.anthropic.{DEFAULT_MODEL}"),
    "AnthropicBedrockMantle": _bedrock(f"anthropic.{DEFAULT_MODEL}"),
    "AnthropicVertex": Service(
        "Vertex",
        "messages",
        "google",
        DEFAULT_MODEL,
        credentials_advice="Check the client's Google Cloud credentials and project",
        model_advice="Check the region, and that the model is enabled for the project in the Model Garden",
    ),
    "AnthropicFoundry": Service(
        "Foundry", "messages", "anthropic", DEFAULT_MODEL, credentials_advice="Check the client's Azure credentials"
    ),
    "OpenAI": OPENAI,
}


def of_client(client: Any) -> Service:
    """Return the service that a client is for.

    It goes by the name of the class, so that neither SDK need be imported.
    """
    return next((_BY_CLIENT[cls.__name__] for cls in type(client).__mro__ if cls.__name__ in _BY_CLIENT), ANTHROPIC)
