"""Plans the modules that a notebook's actions, tools and models go into, and proves that they work there."""

from __future__ import annotations

import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from notebook_agent.base import files, limits
from notebook_agent.base.faults import Unfit
from notebook_agent.base.source_text import SourceText, line_end
from notebook_agent.definitions.code import reply_types
from notebook_agent.definitions.code.functions import Function, mark_of
from notebook_agent.definitions.code.user_code import describe
from notebook_agent.definitions.project.workspace import Workspace
from notebook_agent.errors import Place, ProjectError
from notebook_agent.suite.case_writing.baselines import WantedFile
from notebook_agent.suite.export import constants
from notebook_agent.suite.export.dependencies import Gatherer, Piece
from notebook_agent.suite.export.module_text import ModuleText, package_of

_DEFAULT_MODULE = "actions"
_NEW_MODULE = '"""The actions and tools of this project."""\n'
_FIND_MISSING = "import sys, importlib.util as u; print(*(n for n in sys.argv[1:] if not u.find_spec(n)))"
Named = dict[tuple[str, str], Function]  # By kind and name.
Models = dict[str, type]  # Pydantic's, by name.


@dataclass
class ExportPlan:
    wanted: list[WantedFile] = field(default_factory=list)
    modules_to_list: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)


def from_notebook(workspace: Workspace, name: str, function: Function) -> Function | None:
    """The notebook's version, if the project's files may lack it. A cell can also add a gate to a module's tool."""
    filed = workspace.modules.functions.get((function.kind, name))
    if filed is None or filed.call is not function.call:  # Linking may have copied the mark.
        return function
    held = mark_of(workspace.namespace.get(name), function.kind) or function
    return held if any(getattr(gate, "__module__", None) == "__main__" for gate in held.gates) else None


def plan(workspace: Workspace, functions: Named, models: Models) -> ExportPlan:
    by_module: defaultdict[str, Named] = defaultdict(dict)
    for (kind, name), function in functions.items():
        by_module[_module_for(workspace, kind, name)][kind, name] = function
    homes = {name: _module_for(workspace, "model", name) for name in models}
    made = ExportPlan()
    for module in dict.fromkeys([*by_module, *homes.values()]):
        named, own = by_module[module], {name: model for name, model in models.items() if homes[name] == module}
        _plan_module(workspace, module, named, own, made)
        is_found = named.keys() <= workspace.modules.functions.keys() and own.keys() <= workspace.modules.models.keys()
        if module not in workspace.settings.modules and not is_found:
            made.modules_to_list.append(module)
    if made.obstacles:
        listed = "".join(f"\n  - {obstacle}" for obstacle in dict.fromkeys(made.obstacles))
        raise ProjectError(f"nothing was exported, because:{listed}")
    return made


def _module_for(workspace: Workspace, kind: str, name: str) -> str:
    filed, listed = workspace.modules.functions.get((kind, name)), workspace.settings.modules
    for each in workspace.modules.models.get(name, []) if kind == "model" else [filed.call] if filed else []:
        if workspace.modules.file(each.__module__):
            return each.__module__
    return listed[0] if listed and _DEFAULT_MODULE not in listed else _DEFAULT_MODULE


def _plan_module(workspace: Workspace, module: str, named: Named, models: Models, made: ExportPlan) -> None:
    path = workspace.modules.file(module) or workspace.modules.folder / f"{module}.py"
    label = workspace.layout.label(path)
    source = SourceText.read(path, label, limits.JSON_BYTES) if path.exists() else None
    old = files.decode(source.raw, label) if source else _NEW_MODULE
    try:
        target = ModuleText(old, label)
    except SyntaxError as error:
        place = Place(label, error.lineno)
        raise ProjectError(f"SyntaxError: {error.msg}.", place=place, next_step="Correct that line.") from None
    namespace = workspace.namespace
    gatherer = Gatherer(namespace, module, label, target.names)
    pieces = gatherer.gather(models, named)
    text = target.merged(pieces)
    obstacles = [*gatherer.obstacles, *target.clashes, *_unreachable_imports(workspace, pieces)]
    if not obstacles and text != old:
        obstacles += _trial(
            text, path, label, named, {piece.name: namespace.get(piece.name) for piece in pieces} | models
        )
    made.obstacles += obstacles
    made.notes += [
        f"{label} keeps its own {name}: the notebook's was not exported." for name in gatherer.left_to_module
    ]
    for (kind, name), function in named.items():
        if (filed := workspace.modules.functions.get((kind, name))) and _gate_names(filed) - _gate_names(function):
            extra = ", ".join(sorted(_gate_names(filed) - _gate_names(function)))
            made.notes.append(f"{label} keeps a gate on {name} that the notebook lacks: {extra}.")
    written = text.replace("\n", line_end(source.text)) if source else text
    made.wanted.append(
        WantedFile(path, written, lambda present: present.rstrip() == text.rstrip(), not target.replaces)
    )


def _gate_names(function: Function) -> set[str]:
    return {getattr(gate, "__name__", "") for gate in function.gates}


def _unreachable_imports(workspace: Workspace, pieces: list[Piece]) -> Iterator[str]:
    """Yield a message for each imported package that only this kernel can find.

    A kernel also imports from the notebook's folder, and from whatever a cell has put on `sys.path`.
    """
    folder = workspace.modules.folder
    packages = {package_of(piece.text) for piece in pieces if piece.is_import} - sys.stdlib_module_names
    asked = sorted(name for name in packages - {"notebook_agent"} if not workspace.modules.file(name))
    asked = [name for name in asked if not (folder / name).is_dir()]
    if not asked:
        return
    command = [sys.executable, "-P", "-c", _FIND_MISSING, *asked]
    for missing in subprocess.run(command, capture_output=True, text=True, check=False).stdout.split():
        imported = {piece.name for piece in pieces if piece.is_import and package_of(piece.text) == missing}
        users = ", ".join(piece.name for piece in pieces if imported & piece.uses.keys()) or ", ".join(sorted(imported))
        config = workspace.layout.label(workspace.layout.config)
        yield f"{users} needs {missing}, which only this kernel can import. Install it, or move it beside {config}."


def _trial(text: str, path: Path, label: str, named: Named, originals: Mapping[str, Any]) -> Iterator[str]:
    """Runs the new text as a module, and compares what it defines with what the notebook holds."""
    module = ModuleType("_notebook_agent_trial")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and pydantic look a class's module up.
    try:
        exec(compile(text, f"<{label}>", "exec", dont_inherit=True), vars(module))
        stale = [name for name, it in originals.items() if not _same_defaults(it, vars(module).get(name))]
        for (kind, name), function in named.items():
            mark = mark_of(vars(module).get(name), kind)
            if mark is None or _facts(mark) != _facts(function) or len(mark.gates) < len(function.gates):
                stale.append(name)
        stale += [name for name, it in originals.items() if _model_facts(it) != _model_facts(vars(module).get(name))]
        for name in dict.fromkeys(stale):
            yield (
                f"{name} would differ in {label}: a class, a default or an option has changed since it was defined. "
                "Run its cell again."
            )
    except (Exception, SystemExit) as error:
        yield f"{label} would fail on import: {describe(error)}. Run the cells again in order, or correct the module."
    finally:
        del sys.modules[module.__name__]


def _same_defaults(one: Any, other: Any) -> bool:
    def plain(function: Any) -> list[Any]:
        given = [
            *(getattr(function, "__defaults__", None) or ()),
            *(getattr(function, "__kwdefaults__", None) or {}).values(),
        ]
        return [each for each in given if isinstance(each, str | int | float | None)]

    return constants.is_alike(plain(one), plain(other))


def _model_facts(model: Any) -> list[Any] | None:
    if not reply_types.is_model(model):
        return None
    try:
        return [(made := reply_types.ReplyType(model)).schema.json, made.validators]
    except Unfit:  # It is no step's schema.
        return None


def _facts(function: Function) -> list[Any]:
    schema = function.hinted.schema.json if function.kind == "tool" else None
    return [function.effect, function.confirm, function.once and function.once.source, function.parameters, schema]
