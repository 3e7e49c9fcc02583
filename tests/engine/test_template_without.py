"""A template that has lost one name, as `mutate` makes it."""

from notebook_agent.definitions.expressions.template import Template


def test_each_use_is_dropped_wherever_it_stands_and_no_other_is():
    template = Template("{{a}} {{ a }} {{#b}}{{a}}{{c}}{{/b}}")
    assert {use: template.without(use).render({"a": 1, "b": True, "c": 2})[0] for use in template.uses()} == {
        "a": "… … 12",
        "#b": "1 1 …",
        "#b > a": "1 1 …2",
        "#b > c": "1 1 1…",
    }
