"""A request shows all that may follow it."""

from support.engine import act, agent, agent_step, ai, gate, send

from notebook_agent import action, tool


@action
def post(to, text, cc="nobody"):
    return {}


@action
def post_all(to, **rest):
    return {}


@action(effect="pure")
def compose(to):
    return {"text": f"Dear {to}"}


@tool(confirm=True, once="{{order}}")
def refund(order: str, amount: int = 5):
    return {}


@tool
def log(line: str):
    return {}


@tool(effect="read")
def find(order: str):
    return {}


def shown(bench, *later_steps, **data):
    return bench.run(ai(), gate(), *later_steps, data={"to": "bo"} | data).state.pending.writes


def test_a_write_is_shown_with_its_arguments_defaults_condition_and_key(bench):
    [write] = shown(bench, act(post, "mail", vars={"text": "Hi"}, when="approved", once="{{n}}-{{text}}"), n=7.0)
    assert (write.step, write.action, write.kind) == ("mail", "post", "action")
    assert write.all_args == {"to": "bo", "text": "Hi", "cc": "nobody"}
    assert (write.fixed, write.when, write.once_key, write.later, write.lacking) == (
        ("text",),
        "approved",
        "7-Hi",
        {},
        (),
    )


def test_a_default_that_the_data_overrides_is_not_shown(bench):
    assert shown(bench, act(post), text="Hi", cc="al")[0].all_args == {"to": "bo", "text": "Hi", "cc": "al"}


def test_writes_are_shown_up_to_the_next_gate_that_is_sure_to_ask(bench):
    steps = act(send, "a"), act(compose), gate("maybe", when="to"), act("unwritten", "b"), gate("sure"), act(send, "c")
    assert [write.step for write in shown(bench, *steps)] == ["a", "b"]


def test_a_value_that_a_later_step_replaces_is_shown_as_coming_from_that_step(bench):
    [write] = shown(bench, ai("polish"), act(send, once="{{ai_output}}"))
    assert (write.args, write.later, write.once_key) == ({"to": "bo"}, {"ai_output": "polish"}, None)


def test_a_var_is_known_whatever_a_later_step_replaces(bench):
    [write] = shown(bench, ai("polish"), act(send, vars={"ai_output": "Fixed"}))
    assert (write.args["ai_output"], write.later) == ("Fixed", {})


def test_a_value_that_a_later_step_saves_is_shown_as_coming_from_it(bench):
    [write] = shown(bench, act(compose, save_as="text"), act(post))
    assert (write.later, write.lacking) == ({"text": "compose"}, ())


def test_an_action_on_the_way_may_supply_any_argument_that_is_not_known_yet(bench):
    assert shown(bench, act(compose), act(post))[0].later == {"text": "compose", "cc": "compose"}
    assert shown(bench, act(compose), act(post_all))[0].later == {"**": "compose"}


def test_an_argument_that_nothing_supplies_is_shown_as_lacking(bench):
    assert shown(bench, act(post))[0].lacking == ("text",)


def test_the_write_tools_of_a_later_agent_step_are_shown(bench):
    first, second = shown(bench, agent_step(agent(find, refund, log), when="approved"))
    assert (first.action, first.kind, first.asks_first, first.when) == ("refund", "tool", True, "approved")
    assert (first.later, first.defaults, first.once) == (
        {"order": "help", "amount": "help"},
        {"amount": 5},
        "{{order}}",
    )
    assert (second.action, second.asks_first) == ("log", False)
