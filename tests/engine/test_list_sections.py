"""A name that an item of a list lacks, and that the run data fills in."""

import pandas as pd
import pytest
from support.engine import act, ai

from notebook_agent import action
from notebook_agent.base.values import clean
from notebook_agent.definitions.expressions.template import Leak, Template
from notebook_agent.engine.events import Replied, WriteBegan

DATA = {
    "label": "ROW",
    "shots": [{"text": "a", "label": "x"}, {"text": "b"}, {"text": "c"}],
    "frame": pd.DataFrame({"text": ["a"]}),
    "user": {"name": "Bo"},
    "orders": [{"id": 1, "lines": [{"sku": "s"}]}],
}


@action
def post(to):
    return {}


@pytest.mark.parametrize(
    ("source", "text", "leaks"),
    [
        ("{{#shots}}{{label}} {{/shots}}", "x ROW ROW ", [Leak("label", "shots", "label")]),
        ("{{#shots}}{{#label}}{{.}}{{/label}}{{/shots}}", "xROWROW", [Leak("label", "shots", "label")]),
        ("{{#frame}}{{label}}{{/frame}}", "ROW", [Leak("label", "frame", "label")]),
        ("{{#user}}{{#orders}}{{name}}{{/orders}}{{/user}}", "Bo", [Leak("name", "orders", "user.name")]),
        ("{{#user}}{{label}}{{/user}}", "ROW", []),
        ("{{#orders}}{{#lines}}{{id}}{{sku}}{{/lines}}{{/orders}}", "1s", []),
        ("{{#shots}}{{@root.label}} {{/shots}}", "ROW ROW ROW ", []),
        ("{{#orders}}{{#@root.user}}{{name}}{{id}}{{/@root.user}}{{/orders}}", "Bo1", []),
    ],
)
def test_a_leak_is_a_name_that_passes_an_item_and_reaches_the_run_data(source, text, leaks):
    assert Template(source).fill(clean(DATA))[:3] == (text, [], leaks)


def test_root_is_another_name_only_inside_a_section():
    template = Template("{{@root.a}}{{#b}}{{ @root.c }}{{/b}}")
    assert (template.names(), template.uses()) == (["a"], ["#b", "#b > @root.c", "a"])
    assert template.canonical() == "{{a}}{{#b}}{{@root.c}}{{/b}}"


def test_a_leak_is_one_warning_of_its_step(bench):
    source = "{{#shots}}{{label}}{{/shots}}"
    [reply] = bench.run(ai(prompt=source, system=source), data={"label": "ROW", "shots": [{}, {}]}).events(Replied)
    assert reply.warnings == (
        "an item of {{#shots}} has no {{label}}, so the run's own label is used in it. "
        "Give each item that name, or write @root.label in the tag if that is what you mean",
    )


def test_a_var_of_the_step_is_no_leak(bench):
    run = bench.run(ai(prompt="{{#shots}}{{mark}}{{/shots}}", vars={"mark": "-"}), data={"shots": [{}]})
    assert run.events(Replied)[0].warnings == ()


def test_a_once_key_that_warns_is_still_claimed(bench):
    run = bench.run(act(post, once="{{#items}}{{to}}{{/items}}"), data={"to": "bo", "items": [1]})
    assert run.events(WriteBegan)[-1].claim is not None
