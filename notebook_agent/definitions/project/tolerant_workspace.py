"""A workspace that reads on past a broken file or definition, so that `validate` can report every one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from notebook_agent.base import limits, yamldoc
from notebook_agent.base.snapshot import Snapshot
from notebook_agent.base.values import Data
from notebook_agent.definitions.code.modules import Modules
from notebook_agent.definitions.parts import Settings
from notebook_agent.definitions.project import parse
from notebook_agent.definitions.project.fields import Fields
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.definitions.project.workspace import Workspace, add_definition
from notebook_agent.errors import Place, ProjectError

_ANY = "*"
_NAME_LINE = re.compile(r"""^["']?name["']? *: *["']?([^"'#\n]+)""", re.MULTILINE)


class Survey(Workspace):
    """One reading of the files, which holds whatever loads. The errors of the rest are in `faults`."""

    def __init__(self, layout: Layout, namespace: Mapping[str, Any]) -> None:
        self.layout, self.namespace = layout, namespace
        self.faults: list[ProjectError] = []
        self._defined: dict[str, Data] = {"skill": {}, "pipeline": {}, "agent": {}}
        self.cells = {kind: {} for kind in self._defined}
        self.given, self._linked = {}, {}
        self._broken: set[tuple[str, str]] = set()
        self._snapshot, self._config = Snapshot(layout.root), Place(layout.label(layout.config))
        top = self._read_config()
        self._settings = self._read_settings(top)
        self._loaded = self._import_modules()
        self._read_definitions(top)

    def refresh(self) -> None:
        """Do nothing, since a survey is never brought up to date."""

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def snapshot(self) -> Snapshot:
        return self._snapshot

    @property
    def modules(self) -> Modules:
        return self._loaded

    def in_files(self, kind: str) -> Data:
        return self._defined[kind]

    def may_be_broken(self, kind: str, name: str) -> bool:
        """Whether this skill, pipeline, agent or function may be in what did not load."""
        return not self._broken.isdisjoint({(kind, name), (kind, _ANY)})

    @contextmanager
    def _noting(self, *lost: tuple[str, str]) -> Iterator[None]:
        try:
            yield
        except ProjectError as error:
            self.faults.append(error)
            self._broken.update(lost)

    def _read_config(self) -> Fields:
        path = self.layout.config
        with self._noting(("pipeline", _ANY), ("agent", _ANY), ("function", _ANY)):
            text = self._snapshot.text(path, limits.YAML_BYTES) if self._snapshot.exists(path) else ""
            given = yamldoc.load(text, self._config.file)
            return Fields({} if given is None else given, "", self._config)
        return Fields({}, "", self._config)

    def _read_settings(self, top: Fields) -> Settings:
        sound = yamldoc.Map()
        sound.lines = {key: top.at(key).line or 1 for key in top.given}
        # Each section is read alone but for the roles, which the rules of `model_policy` name.
        for key, value in sorted(top.given.items(), key=lambda section: section[0] == "model_policy"):
            with self._noting(*_lost_with(key)):
                parse.settings(Fields({"roles": sound.get("roles"), key: value}, "", top.at(key)))
                sound[key] = value
        return parse.settings(Fields(sound, "", self._config))

    def _import_modules(self) -> Modules:
        def imported(*names: str) -> Modules:
            return Modules(self.layout.config.parent, names, self.layout.root, self._config.file)

        found = imported()
        for name in self.settings.modules:
            with self._noting(("function", _ANY)):
                found = imported(*found.names, name)
        return found

    def _read_definitions(self, top: Fields) -> None:
        for kind, read in (("pipeline", parse.pipeline), ("agent", parse.agent)):
            with self._noting((kind, _ANY)):
                for given in top.items(f"{kind}s"):
                    with self._noting((kind, _name_in(given))):
                        add_definition(self._defined, kind, read(given, top.at(f"{kind}s")))
        with self._noting(("skill", _ANY)):
            for path in self._snapshot.entries(self.layout.skills):
                if path.suffix.lower() in (".yaml", ".yml"):
                    self._read_skill(path)

    def _read_skill(self, path: Path) -> None:
        shown = self.layout.label(path)
        with self._noting(("skill", _ANY)):
            text = self._snapshot.text(path, limits.YAML_BYTES)
            # The name is read from the text, since the YAML itself may be what is broken.
            with self._noting(("skill", named[1].strip() if (named := _NAME_LINE.search(text)) else _ANY)):
                add_definition(self._defined, "skill", parse.skill(yamldoc.load(text, shown), Place(shown)))


def _name_in(given: Any) -> str:
    name = given.get("name") if isinstance(given, dict) else None
    return name.strip() if isinstance(name, str) else _ANY


def _lost_with(section: str) -> list[tuple[str, str]]:
    """What a section that does not load takes with it. One that is misspelt may be any of them."""
    if section in ("provider", "models", "roles", "budgets", "timeouts"):
        return []
    return [(kind, _ANY) for kind in (("function",) if section == "modules" else ("function", "pipeline", "agent"))]
