"""Keeps a default that was read from a secret environment variable out of everything that is stored or sent."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from typing import Any

SECRET = "<secret>"
_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|WEBHOOK|(^|_)PASS(WD|PHRASE)?(_|$)|_PWD?$", re.IGNORECASE)
_LOGIN = re.compile(r"://[^/@]*:[^/@]+@|password ?=")
_TELLING = 8  # A shorter secret could stand inside other text by chance.
_SMALLEST_PIN = 1000


def in_environment() -> set[str]:
    return {value.strip() for name, value in os.environ.items() if _is_secret(name, value)} - {""}


def _is_secret(name: str, value: str) -> bool:
    return bool(_NAME.search(name) or _LOGIN.search(value))


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def holds(value: Any, secret: str) -> bool:
    """Whether a JSON scalar is the secret, or has it inside, as "Bearer …" does."""
    if type(value) is str:
        return value.strip() == secret or (len(secret) >= _TELLING and secret in value)
    return type(value) is int and value >= _SMALLEST_PIN and str(value) == secret


def found_in(value: Any, secrets: Collection[str]) -> set[str]:
    return {secret for leaf in leaves(value) for secret in secrets if holds(leaf, secret)}


def mask(value: Any, secrets: Collection[str]) -> Any:
    """A JSON value in which each scalar that holds a secret is `<secret>`."""
    if isinstance(value, dict):
        return {key: mask(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [mask(item, secrets) for item in value]
    return SECRET if any(holds(value, secret) for secret in secrets) else value


def scrub(value: Any, secrets: Collection[str]) -> Any:
    """Like `mask`, but text keeps the words around a secret."""
    if isinstance(value, dict):
        return {key: scrub(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [scrub(item, secrets) for item in value]
    for secret in secrets if isinstance(value, str) else ():
        value = value.replace(secret, SECRET) if holds(value, secret) else value
    return mask(value, secrets)


def masked_like(value: Any, other: Any) -> Any:
    """`value`, with a secret wherever `other` has one. Two values that are masked like each other can be compared."""
    if other == SECRET:
        return SECRET
    if isinstance(value, dict) and isinstance(other, dict):
        return {key: masked_like(item, other.get(key)) for key, item in value.items()}
    if isinstance(value, list) and isinstance(other, list) and len(value) == len(other):
        return list(map(masked_like, value, other))
    if isinstance(value, str) and isinstance(other, str) and other.endswith(f"={SECRET}"):
        return other if value.startswith(other.removesuffix(SECRET)) else value  # An argument of a signature.
    return value
