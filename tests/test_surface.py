"""The public surface, which is promised. A line of surface.txt may gain an optional argument, and may never go."""

import inspect
from importlib.metadata import requires
from pathlib import Path

import pytest
from support.shop import REPOSITORY

import notebook_agent as na
from notebook_agent.ui.cli import parser


def signature(function):
    found = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values() if each.name != "self"]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def surface():
    for name in na.__all__:
        value = getattr(na, name)
        if not isinstance(value, type):
            yield name + signature(value)
        elif issubclass(value, Exception):
            yield f"{name} < {value.__base__.__name__}"
        else:
            for member in sorted({*dir(value), *getattr(value, "__dataclass_fields__", ())}):
                if not member.startswith("_"):
                    method = getattr(value, member, None)
                    yield f"{name}.{member}" + (signature(method) if callable(method) else "")
    for name, command in parser.MAGIC_COMMANDS.items():
        yield " ".join(["command", name, *(word.partition(":")[0] for word in command.arguments.split())])


def test_the_surface_is_the_pinned_one():
    assert list(surface()) == Path(__file__).with_name("surface.txt").read_text().splitlines()


def test_the_reference_names_all_of_it():
    rows = (REPOSITORY / "docs/reference.md").read_text().splitlines()
    for line in surface():
        if line.startswith("command"):
            _, owner, *rest = line.split()
            wanted = [f"`{word}`" for word in rest if word.startswith("-")]
        else:
            owner, _, member = line.replace(" ", "(").partition("(")[0].partition(".")
            wanted = [f"`{member}"]
        assert any(owner in row and all(word in row for word in wanted) for row in rows), line


def test_importing_the_package_loads_nothing_heavy(folder):
    heavy = "{'pandas', 'jsonschema', 'anthropic', 'IPython', 'pydantic', 'sqlite3', 're2', 'regex', 'linkify_it'}"
    code = f"import sys, notebook_agent as na; na.load(); print({heavy} & set(sys.modules))"
    assert folder.python("-c", code).output == "set()\n"
    assert Path(na.__file__).with_name("py.typed").exists()


def test_the_command_does_not_load_what_only_saving_needs(folder):
    code = "import sys, notebook_agent.ui.cli.console; print([it for it in sys.modules if '.suite.save' in it])"
    assert folder.python("-c", code).output == "[]\n"


@pytest.mark.skipif("rfc3987-syntax" not in str(requires("jsonschema")), reason="this jsonschema has no slow formats")
def test_jsonschema_loads_without_its_slow_formats_and_they_still_work(folder):
    code = """if True:
        import sys
        from notebook_agent.definitions.schemas import jsonschema_import
        checker = jsonschema_import.jsonschema().FormatChecker()
        print("rfc3987_syntax" in sys.modules, checker.conforms("a:b", "iri"), checker.conforms("no good", "iri"))
    """
    assert folder.python("-c", code).output == "False True False\n"
