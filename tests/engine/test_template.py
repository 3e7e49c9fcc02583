"""Mustache templates: names, sections, standalone lines, errors and limits."""

import pandas as pd
import pytest

from notebook_agent.base import limits
from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import clean
from notebook_agent.definitions.expressions.template import Template


def rendered(source, **data):
    text, missing = Template(source).render(clean(data))
    assert missing == []
    return text


@pytest.mark.parametrize("tag", ["{{x}}", "{{ x }}", "{{{x}}}", "{{&x}}"])
def test_a_value_is_not_escaped(tag):
    assert rendered(f"<{tag}>", x='a & "b" <c>') == '<a & "b" <c>>'


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0"), (False, "false"), ("", ""), ([1, "é"], '[1, "é"]'), ({"a": None}, '{"a": null}')]
)
def test_what_is_not_text_renders_as_json(value, text):
    assert rendered("{{x}}", x=value) == text


def test_a_frame_renders_as_csv():
    assert rendered("{{x}}", x=pd.DataFrame({"a": [1, 2], "b": ["p", "q"]})) == "a,b\n1,p\n2,q\n"


def test_a_path_reaches_into_dicts_and_lists():
    data = {"a": {"b": ["p", "q"]}, "rows": ["r"], "dotted.key": "d"}
    assert rendered("{{a.b.1}} {{a.b[0]}} {{rows[0]}} {{dotted.key}}", **data) == "q p r d"


def test_data_that_holds_a_tag_stays_text():
    assert rendered("{{x}}", x="{{y}}", y="no") == "{{y}}"


@pytest.mark.parametrize("source", ['{"a": {"b": 1}}', '{{"a": 1}}', "{{ 'a': 1 }}", ""])
def test_json_in_a_prompt_is_no_tag(source):
    assert rendered(source) == source


def test_missing_and_null_names_are_each_reported_once_and_keep_their_tags():
    source = "{{a}} {{b}} {{a}} {{c.d}}"
    assert Template(source).render({"b": None, "c": {}}) == (source, ["a", "b", "c.d"])


def test_only_names_outside_sections_are_always_needed():
    assert Template("{{a}} {{#b}}{{c}}{{/b}} {{^d}}{{e}}{{/d}} {{&f.g}} {{! h }}").names() == ["a", "f.g"]


def test_a_section_repeats_for_each_item_of_a_list():
    assert rendered("{{#xs}}({{.}}){{/xs}}", xs=["a", 0, False]) == "(a)(0)(false)"


def test_a_section_over_a_dict_renders_once_with_its_keys():
    assert rendered("{{#user}}{{name}}, {{age}}{{/user}}", user={"name": "Bo", "age": 3}) == "Bo, 3"


def test_a_section_over_text_renders_once():
    assert rendered("{{#note}}Note: {{.}}{{/note}}", note="abc") == "Note: abc"


@pytest.mark.parametrize("data", [{}, *({"x": it} for it in (None, False, 0, "", [], {}, pd.DataFrame({"a": []})))])
def test_an_empty_or_missing_value_takes_the_inverted_section(data):
    assert rendered("{{#x}}yes{{/x}}{{^x}}no {{who}}{{/x}}", who="one", **data) == "no one"


@pytest.mark.parametrize("value", [True, 1, "a", [None], {"a": 1}, pd.DataFrame({"a": [1]})])
def test_any_other_value_passes_over_the_inverted_section(value):
    assert rendered("{{#x}}yes{{/x}}{{^x}}no{{/x}}", x=value) == "yes"


def test_the_innermost_scope_that_has_a_name_supplies_it():
    teams = [{"name": "red", "people": [{"name": "Al"}, {}]}, {"people": ["a name"]}]
    assert rendered("{{#teams}}{{#people}}{{name}};{{/people}}{{/teams}}", teams=teams, name="top") == "Al;red;top;"


def test_a_path_that_starts_in_an_inner_scope_does_not_fall_back_to_an_outer_one():
    assert Template("{{#x}}{{a.b}}{{/x}}").render({"x": {"a": {}}, "a": {"b": 1}}) == ("{{a.b}}", ["a.b"])


def test_the_dot_is_the_item_of_the_innermost_section():
    assert rendered("{{#rows}}{{#.}}{{.}}{{/.}}|{{/rows}}", rows=[[1, 2], [3]]) == "12|3|"


def test_a_section_repeats_for_each_row_of_a_frame_where_an_empty_cell_is_null():
    frame = pd.DataFrame({"item": ["tea", "jam"], "price": [1.5, None]})
    assert rendered("{{#rows}}{{item}}={{#price}}{{.}}{{/price}};{{/rows}}", rows=frame) == "tea=1.5;jam=;"


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("a\n{{#x}}\nb\n{{/x}}\nc", "a\nb\nc"),
        ("a\n \t{{#x}} \t\n  b\n  {{/x}}\nc", "a\n  b\nc"),
        ("  {{#x}}\nb\n{{/x}}", "b\n"),
        ("{{#x}}\n{{#x}}\nb\n{{/x}}\n{{/x}}\n", "b\n"),
        ("a\n{{^x}}\nb\n{{/x}}\nc", "a\nc"),
        ("a\n  {{! note }}\nb", "a\nb"),
        ("a\n{{! two\nlines }}\nb", "a\nb"),
    ],
)
def test_a_section_tag_or_comment_alone_on_its_line_takes_the_line_with_it(source, text):
    assert rendered(source, x=True) == text


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("a {{#x}}\nb{{/x}}\n", "a \nb\n"),
        (" {{#x}}b{{/x}} \n", " b \n"),
        ("{{e}} {{#x}}\nb{{/x}}", " \nb"),
        ("a\n {{e}}\n {{&e}}\nb", "a\n \n \nb"),
        ("a {{! note }}{{!}} b", "a  b"),
    ],
)
def test_any_other_tag_leaves_its_line_alone(source, text):
    assert rendered(source, x=True, e="") == text


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{>partial}}", "{{>partial}} is not supported"),
        ("{{=<% %>=}}", "is not supported"),
        ("{{ }}", "is not supported"),
        ("{{#}}", "is not supported"),
        ("{{/a}}", "{{/a}} closes no open section"),
        ("{{#a}}{{#b}}{{/a}}{{/b}}", "{{/a}} closes no open section"),
        ("{{#a}}{{^b}}", "the section b is never closed. Add {{/b}}"),
        ("Dear {{name}, hello", "the tag {{name} is never closed"),
        ("Dear {{name\n{{other}}", "the tag {{name is never closed"),
    ],
)
def test_a_broken_template_is_refused_when_it_is_read(source, message):
    with pytest.raises(Unfit) as refusal:
        Template(source)
    assert message in str(refusal.value)


def test_sections_nest_up_to_the_limit():
    assert rendered("{{#x}}" * 99 + "deep" + "{{/x}}" * 99, x=True) == "deep"
    with pytest.raises(Unfit, match="limit of 100 levels"):
        Template("{{#x}}" * 101 + "{{/x}}" * 101)


def test_the_text_may_reach_its_limit_but_not_pass_it():
    half = "x" * (8_388_608 // 2)
    assert len(rendered("{{x}}{{x}}", x=half)) == 8_388_608
    with pytest.raises(Unfit, match="limit of 8,388,608 characters"):
        rendered("{{x}}{{x}}!", x=half)


def test_loops_that_write_nothing_still_count_towards_the_limit_on_steps(monkeypatch):
    monkeypatch.setattr(limits, "TEMPLATE_STEPS", 1000)
    source = "{{#xs}}{{#xs}}{{/xs}}{{/xs}}"
    assert rendered(source, xs=[1] * 10) == ""
    with pytest.raises(Unfit, match="limit of 1,000 steps"):
        rendered(source, xs=[1] * 40)


def test_a_section_tag_takes_its_line_with_it_in_windows_text_too():
    assert Template("a\r\n{{#x}}\r\nb\r\n{{/x}}\r\nc").render({"x": True})[0] == "a\r\nb\r\nc"
