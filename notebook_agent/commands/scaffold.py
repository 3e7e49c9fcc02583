"""The `init` command."""

from __future__ import annotations

import json
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from notebook_agent.base import files
from notebook_agent.commands.invocation import Invocation
from notebook_agent.errors import ProjectError

_TEMPLATE = Path(__file__).parent / "template"
# Packaging tools leave out dotted names, and would compile a .py file.
_RENAMED = {
    "workflow.yml": ".github/workflows/pipelines.yml",
    "gitignore": ".gitignore",
    "actions.py.txt": "actions.py",
}


def _origin() -> str | None:
    """Where pip got this package from, since its name on PyPI is not ours."""
    try:
        direct = json.loads(metadata.distribution("notebook_agent").read_text("direct_url.json") or "")
    except (metadata.PackageNotFoundError, ValueError):
        return None
    parts, vcs = urlsplit(direct["url"]), direct.get("vcs_info")
    url = (
        direct["url"]
        if parts.scheme in ("file", "ssh")
        else parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    )
    return f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else str(url)


def init(call: Invocation) -> Any:
    folder = Path(call.options.folder)
    sources = sorted(path for path in _TEMPLATE.rglob("*") if path.is_file() and not files.is_litter(path.name))
    wanted = {
        _RENAMED.get(path.name, path.relative_to(_TEMPLATE).as_posix()): path.read_text("utf-8") for path in sources
    }
    origin = _origin() or "file:///path/to/notebook_agent"
    wanted["requirements.txt"] = (
        f"# CI must be able to reach this address. A git+https URL does.\nnotebook_agent[ci] @ {origin}\n"
    )
    if (folder / ".gitignore").exists():
        del wanted[".gitignore"]
    if taken := [name for name in wanted if (folder / name).exists()]:
        raise ProjectError(
            f"{folder / taken[0]} already exists, so nothing was written.", next_step="Name a new folder: init FOLDER."
        )
    for name, text in wanted.items():
        files.write_atomically(folder / name, text, str(folder / name))
        call.print(f"wrote {folder / name}")
    if "file:" in origin:
        call.print("requirements.txt names a folder on this machine. Before you push, give it a URL that CI can reach.")
    call.print(f"Next: {'' if folder == Path() else f'cd {folder}, then '}notebook-agent test")
