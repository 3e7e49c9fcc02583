"""Says what to install when an optional package is missing."""

from __future__ import annotations

from importlib.util import find_spec

from notebook_agent.errors import ProjectError

_PACKAGES = {"eval": ("scipy", "matplotlib"), "http": ("starlette", "uvicorn"), "notices": ("apprise",)}


def require(extra: str, what: str) -> None:
    if not all(map(find_spec, packages := _PACKAGES[extra])):
        raise ProjectError(f"{what} needs the {extra} extra.", next_step=f"Run: pip install {' '.join(packages)}")
