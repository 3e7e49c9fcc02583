"""The front end is checked against the types that Python has."""

import runpy

from support.shop import REPOSITORY


def test_the_front_ends_types_are_those_of_python():
    script = runpy.run_path(str(REPOSITORY / "scripts/front_types.py"))
    assert script["TARGET"].read_text("utf-8") == script["source"](), "Run python scripts/front_types.py"


def test_every_script_asks_to_be_type_checked():
    scripts = list((REPOSITORY / "notebook_agent").rglob("*.js"))
    assert scripts
    assert [each.name for each in scripts if not each.read_text("utf-8").startswith("// @ts-check\n")] == []
