"""The `init` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from notebook_agent.base import files
from notebook_agent.definitions.project.layout import discover
from notebook_agent.errors import ProjectError
from notebook_agent.ui.cli import ci_files
from notebook_agent.ui.cli.invocation import Invocation

_TEMPLATE = Path(__file__).parent / "template"
# Packaging tools leave out dotted names, and would compile a .py file.
_RENAMED = {
    "workflow.yml": ".github/workflows/pipelines.yml",
    "gitignore": ".gitignore",
    "actions.py.txt": "actions.py",
}


def init(call: Invocation) -> Any:
    folder = Path(call.options.folder)
    if call.options.ci:
        _add_ci(call, folder)
    else:
        _new_project(call, folder)


def _new_project(call: Invocation, folder: Path) -> None:
    sources = sorted(path for path in _TEMPLATE.rglob("*") if path.is_file() and not files.is_litter(path.name))
    wanted = {
        _RENAMED.get(path.name, path.relative_to(_TEMPLATE).as_posix()): path.read_text("utf-8") for path in sources
    }
    wanted["requirements.txt"] = ci_files.requirements()
    if (folder / ".gitignore").exists():
        del wanted[".gitignore"]
    if taken := [name for name in wanted if (folder / name).exists()]:
        raise ProjectError(
            f"{folder / taken[0]} already exists, so nothing was written.",
            next_step="Name a new folder: init FOLDER. To add only the workflow to a project, use init --ci.",
        )
    for name, text in wanted.items():
        files.write_atomically(folder / name, text, str(folder / name))
        call.print(f"wrote {folder / name}")
    _warn_of_local_address(call, "requirements.txt")
    if ci_files.repository_of(folder.resolve()) not in (None, folder.resolve()):
        call.print("GitHub reads workflows only at the top of a repository. `init --ci` in the project puts one there.")
    call.print(f"Next: {'' if folder == Path() else f'cd {folder}, then '}notebook-agent test")


def _add_ci(call: Invocation, folder: Path) -> None:
    given = call.options
    layout = discover(folder, given.config, given.skills, given.fixtures)
    if not layout.config.is_file() and not layout.skills.is_dir():
        raise ProjectError(
            f"there is no project in {folder.resolve().name}, so nothing was written.",
            next_step="Name its folder: init FOLDER --ci. If it is all in a notebook, `%pipeline export` it first.",
        )
    parts = [part for part in ("config", "skills", "fixtures") if getattr(given, part)]
    flags = [word for part in parts for word in (f"--{part}", layout.label(getattr(layout, part)))]
    contents = ci_files.contents_of(layout)
    for path, text in ci_files.for_project(layout, flags, contents).items():
        shown = files.label(path, Path.cwd())
        if not path.exists():
            files.write_atomically(path, text, shown)
            call.print(f"wrote {shown}")
            if path.suffix == ".txt":
                _warn_of_local_address(call, shown)
        elif ci_files.read_loosely(path) == text:
            call.print(f"kept {shown}")
        else:
            call.print(
                f"kept {shown}, which differs from what init writes. For a new one, delete it and run this again."
            )
    if ci_files.repository_of(layout.root) is None:
        call.print("The project is in no git repository yet. The workflow expects it to be at the top of one.")
    check = "test --strict" if contents.has_cases else "eval"
    call.print(f"Next: run notebook-agent {check} in the project, then commit and push.")


def _warn_of_local_address(call: Invocation, shown: str) -> None:
    if "file:" in ci_files.origin():
        call.print(f"{shown} names a folder on this machine. Before you push, give it a URL that CI can reach.")
