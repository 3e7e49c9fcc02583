"""A project folder that a test fills, edits and runs commands in."""

import importlib.util
import json
import os
import shlex
import subprocess
import sys
import textwrap
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from typing import NamedTuple

import nbformat

import notebook_agent as na
from notebook_agent.ui.cli.console import main

TICKET = {"ticket_id": "T-1", "email": "orders@cafe.example", "text": "We cannot log in."}


class Ran(NamedTuple):
    code: int
    output: str


class Folder:
    def __init__(self, path):
        self.path = path

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(content).lstrip("\n") if isinstance(content, str) else content
        path.write_bytes(
            text if isinstance(text, bytes) else (text if isinstance(text, str) else json.dumps(text)).encode()
        )
        return self

    def read(self, name):
        return (self.path / name).read_text()

    def json(self, name):
        return json.loads(self.read(name))

    def edit(self, name, old, new):
        assert old in self.read(name)
        (self.path / name).write_text(self.read(name).replace(old, new))

    def remove(self, *patterns):
        found = [path for pattern in patterns for path in self.path.glob(pattern)]
        assert found
        for path in found:
            path.unlink()

    def contents(self):
        return {path: path.read_bytes() for path in self.path.rglob("*") if path.is_file() and path.suffix != ".pyc"}

    def holding(self, text):
        """The files that have this text anywhere in their bytes."""
        return sorted(str(path.relative_to(self.path)) for path, raw in self.contents().items() if text.encode() in raw)

    def outbox(self):
        """What the send_reply of `init`'s project has sent."""
        return self.read("outbox.txt").split("\n\n")[:-1] if (self.path / "outbox.txt").exists() else []

    def load(self, **more):
        return na.load(self.path, **more)

    def module(self, name):
        """One of its files, imported as a notebook would. It replaces any other folder's module of that name."""
        spec = importlib.util.spec_from_file_location(name, self.path / f"{name}.py")
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def cli(self, line):
        """The console script, in this process."""
        with chdir(self.path), redirect_stdout(output := StringIO()), redirect_stderr(output):
            return Ran(main(shlex.split(line)), output.getvalue())

    def list_store(self):
        """As in a project that has written before, so that the next write brings no notice."""
        assert self.cli("store new").code == 0

    def spawn(self, *words, **more):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([sys.executable, *words], cwd=self.path, **streams | more)

    def python(self, *words, env=None):
        process = self.spawn(*words, env=os.environ | (env or {}))
        output = process.communicate(timeout=300)[0]
        return Ran(process.returncode, output)

    def notebook(self, *cells, name="work.ipynb"):
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
        made = [nbformat.v4.new_code_cell(textwrap.dedent(cell).strip()) for cell in cells]
        nbformat.write(nbformat.v4.new_notebook(cells=made, metadata=kernel), self.path / name)

    def papermill(self, *words, name="work.ipynb", env=None):
        return self.python("-m", "papermill", name, "out.ipynb", *words, env=env)

    def nbval(self, flag="--nbval", name="work.ipynb"):
        return self.python("-m", "pytest", "-q", flag, name)
