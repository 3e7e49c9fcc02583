"""An edit of YAML changes the value that was meant, and no other character."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from notebook_agent.base import yaml_edit, yamldoc

PIPELINE = {"name": "b", "steps": [{"name": "c", "type": "deterministic"}]}
TRICKY = [*"a :?#-'\"\n{}[],&*!|>%\\\té\u2028\r\x85", "no", "1e3", "12:30", "<<", "---", "null", "0o7"]
TEXTS = st.lists(st.sampled_from(TRICKY), max_size=5).map("".join)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "at", "after"),
    [
        ("# Mine.", 0, "# Mine.\np:\n  - a: 1\n"),
        ("p:\n# Mine.\nq: True\n", 0, "p:\n  - a: 1\n# Mine.\nq: True\n"),
        ("p:\n    - b:\n\n# Mine.\nq:\n- ~\n", 1, "p:\n    - b:\n    - a: 1\n\n# Mine.\nq:\n- ~\n"),
        ("p:\t# Mine.\n- b: 'x'\n- c:   2\n", 0, "p:\t# Mine.\n- a: 1\n- c:   2\n"),
        ("p:\n- b: |+\n   x\n\nq: 1\n", 1, "p:\n- b: |+\n   x\n\n- a: 1\nq: 1\n"),
        ("p: [ {b: 2} ]  # Mine.\n", 1, "p: [ {b: 2}, {a: 1} ]  # Mine.\n"),
    ],
)
def test_an_item_is_put_in_and_the_rest_stays(before, at, after, line_end):
    if "\n" in before:
        before, after = before.replace("\n", line_end), after.replace("\n", line_end)
    assert yaml_edit.with_item(before, "p", at, {"a": 1}) == after


@settings(max_examples=150, deadline=None)
@given(key=TEXTS, value=TEXTS, config=st.sampled_from(["p:\n- 0\n", "p: [0]\n"]))
def test_our_reader_gets_back_the_text_that_was_written(key, value, config):
    item = {key: [value, {"v": value}]}
    assert yamldoc.load(yaml_edit.with_item(config, "p", 1, item), "config.yaml") == {"p": [0, item]}


def test_export_keeps_the_line_ends_and_the_byte_order_mark(folder):
    config = "\ufeff# Mine.\r\npipelines:\r\n- {name: a, steps: [{name: c, type: deterministic}]}\r\n"
    project = folder.write("config.yaml", config.encode()).load()
    project.define(pipelines=[PIPELINE])
    project.export("b")
    added = "- name: b\r\n  steps:\r\n    - name: c\r\n      type: deterministic\r\n"
    assert (folder.path / "config.yaml").read_bytes().decode() == config + added
