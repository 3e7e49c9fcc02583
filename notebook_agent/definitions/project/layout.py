"""Finds the project: its root, its config, and its folders of skills and fixtures."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from notebook_agent.base import files, limits
from notebook_agent.definitions.project.fields import Fields
from notebook_agent.errors import Place, ProjectError

PathLike = str | os.PathLike[str]
# The file is not parsed here, so that a broken config is reported and not passed over for one higher up.
_OURS = re.compile(r"""(^[ \t]*|[{,]\s*)["']?(pipelines|agents)["']?[ \t]*:""", re.MULTILINE | re.IGNORECASE)


class Layout(NamedTuple):
    root: Path
    config: Path
    skills: Path
    fixtures: Path

    def label(self, path: Path) -> str:
        return files.label(path, self.root)


def discover(
    start: PathLike = ".",
    config: PathLike | None = None,
    skills: PathLike | None = None,
    fixtures: PathLike | None = None,
) -> Layout:
    folder = Path(start).expanduser().resolve()
    if not folder.is_dir():
        raise ProjectError(f"{start} is not a folder.", next_step="Give the folder that holds the project.")
    if config is None:
        found = next(filter(None, map(_layout_at, (folder, *folder.parents))), None) or _plain(folder)
    else:
        path = (folder / config).resolve()
        if not path.is_file():
            raise ProjectError(f"the config {config} does not exist.", next_step="Check the path.")
        known = (layout for layout in map(_layout_at, path.parents) if layout and layout.config == path)
        found = next(known, None) or _plain(path.parent)._replace(config=path)
        if (skills or fixtures) and folder in path.parents:
            found = found._replace(root=folder)
    for key, given in (("skills", skills), ("fixtures", fixtures)):
        if given is not None:
            if not (folder / given).is_dir():
                raise ProjectError(
                    f"the {key} folder {given} does not exist.", next_step="Check the path, or create it."
                )
            found = found._replace(**{key: (folder / given).resolve()})
    return found


def _plain(folder: Path) -> Layout:
    return Layout(folder, folder / "config.yaml", folder / "skills", folder / "fixtures")


def _peek(path: Path) -> str:
    if not os.path.isfile(path):
        return ""
    return files.decode_loosely(files.read_bytes(path, path.name, limits.YAML_BYTES))


def _layout_at(folder: Path) -> Layout | None:
    if declared := _declared(folder):
        return declared
    if not _OURS.search(_peek(folder / "config.yaml")):
        return None
    # A pyproject.toml higher up may own this config, and keep its fixtures elsewhere.
    owners = (layout for layout in map(_declared, folder.parents) if layout and layout.config.parent == folder)
    return next(owners, None) or _plain(folder)


def _declared(folder: Path) -> Layout | None:
    text = _peek(folder / "pyproject.toml")
    if "tool.notebook-agent" not in text.replace('"', ""):
        return None
    import tomllib

    try:
        table = tomllib.loads(text).get("tool", {}).get("notebook-agent")
    except tomllib.TOMLDecodeError as error:
        raise ProjectError(
            f"not valid TOML: {error}.", place=Place("pyproject.toml"), next_step="Correct that line."
        ) from None
    if table is None:
        return None
    fields = Fields(table, "[tool.notebook-agent]", Place("pyproject.toml"))
    fields.only(("config", "skills", "fixtures"))
    config = (folder / (fields.text("config") or "config.yaml")).resolve()
    if "config" in table and not config.is_file():
        raise fields.fault("config", f"the config {table['config']} does not exist.", next_step="Check the path.")
    skills, fixtures = (
        (folder / given).resolve() if (given := fields.text(key)) else config.parent / key
        for key in ("skills", "fixtures")
    )
    return Layout(folder, config, skills, fixtures)
