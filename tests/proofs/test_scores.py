"""The advice of `coverage` and `mutate` works, and their scores are honest."""

import json
import re
import sys

import pytest

import notebook_agent as na

TOOLS = """
import notebook_agent as na

LIMIT = 250

@na.tool(effect="pure")
def find(order: str):
    if order == "missing":
        raise na.Refusal("no such order")
    return {"total": 4}

@na.tool(confirm=True, once="{{order}}")
def refund(order: str, amount: float): ...

@refund.gate
def _(amount):
    if amount > LIMIT:
        raise na.Refusal("too much")
    return {"credit": amount}

@na.tool(ends_turn=True)
def hand_over(why: str):
    raise na.Refusal("nobody is in")

@na.action(effect="pure")
def measure(text):
    return {"is_long": len(text) > 50, "is_spam": text == "buy now"}
"""
AGENT = {"name": "desk", "tools": ["find", "refund", "hand_over"], "must_say_one_of": ["Bye"]}
PLAIN = {"message": "Hi", "script": [{"deltas": ["Bye"], "blocks": [{"type": "text", "text": "Bye"}]}]}
RATING = {"score": {"type": "int", "min": 1, "max": 5}, "topic": {"type": "string", "enum": ["bill", "bug"]}}


def project(folder, *steps):
    config = {
        "modules": ["desk"],
        "agents": [AGENT],
        "pipelines": [{"name": "p", "steps": list(steps)}] if steps else [],
    }
    folder.write("desk.py", TOOLS).write("config.yaml", config).write("fixtures/golden/desk/hi.json", PLAIN)
    if steps:
        folder.write("fixtures/p/_input.json", {"text": "hello", "vip": False})
    return folder


def follow_coverage(folder):
    """Writes each file as the console printed it."""
    output = folder.cli("coverage").output
    files = re.findall(r"^ +(fixtures/\S+\.json): (.*)$", output, re.MULTILINE)
    assert files and "change its values" not in output, output
    for path, content in files:
        assert not (folder.path / path).exists()
        folder.write(path, json.loads(content))
    for line in ("test --strict", "coverage --fail-under 100"):
        assert (ran := folder.cli(line)).code == 0, ran.output


def test_coverage_counts_the_tools_of_an_agent_step_apart_from_the_agent(folder):
    project(folder, {"name": "talk", "type": "agent", "agent": "desk", "prompt": "{{text}}"})
    folder.write("fixtures/p/talk.json", PLAIN)
    missed = folder.load().coverage("p").frame.query("cases == 0")
    assert missed.query("kind == 'tool'")["branch"].tolist() == ["find", "refund", "hand_over"]
    assert "not reached: tool refund of step talk refuses" in folder.cli("coverage p").output
    follow_coverage(folder)


def test_the_advice_reaches_conditions_decisions_and_steps_that_have_no_fixture(folder):
    project(
        folder,
        {"name": "measure", "type": "deterministic", "action": "measure"},
        {"name": "rate", "type": "ai", "prompt": "{{text}}", "output_schema": RATING},
        {"name": "first", "type": "approval"},
        {"name": "second", "type": "approval", "when": "vip and ai_output.score > 3 and ai_output.topic == 'bug'"},
        {"name": "scold", "type": "ai", "prompt": "{{text}}", "when": "is_spam"},
    )
    folder.write("fixtures/p/rate.json", {"text": '{"score": 1, "topic": "bill"}'})
    folder.write("fixtures/p/first.json", {"action": "skip"})
    follow_coverage(folder)


def test_the_advice_can_be_followed_again_after_an_edit(tickets):
    follow_coverage(tickets)
    tickets.edit("config.yaml", "type: approval}\n", "type: approval}\n      - {name: again, type: approval}\n")
    tickets.remove("fixtures/**/_expect.json")
    follow_coverage(tickets)


def test_the_advice_starts_from_saved_rows_and_takes_no_name_that_is_in_use(folder):
    project(folder, {"name": "ask", "type": "ai", "prompt": "{{text}}"}, {"name": "look", "type": "approval"})
    folder.remove("fixtures/p/_input.json")
    row = {"input": {"text": "hello"}, "fixtures": {"ask": {"text": "Yes"}}}
    folder.write("fixtures/p/rows.jsonl", row).write("fixtures/golden/desk/find_works.json", PLAIN)
    follow_coverage(folder)


def test_where_no_values_are_found_the_advice_says_what_to_change(folder):
    measure = {"name": "measure", "type": "deterministic", "action": "measure"}
    project(folder, measure, {"name": "cut", "type": "deterministic", "when": "is_long"})
    output = folder.cli("coverage p").output
    assert 'change its values so that `is_long` is true:\n      fixtures/p/cut_runs/_input.json: {"text"' in output
    folder.write("fixtures/p/cut_runs/_input.json", {"text": "long " * 20})
    assert folder.load().coverage("p").percent == 100


def test_a_dropped_name_survives_until_it_is_pinned_or_expected(folder):
    prompt = "{{text}}{{#vip}} Call {{text}}{{/vip}}, again {{ text }}"
    gate = {"name": "look", "type": "approval", "draft": "About {{text}}"}
    project(folder, {"name": "ask", "type": "ai", "prompt": prompt}, gate).write("fixtures/p/ask.json", {"text": "Yes"})

    def names():
        return folder.load().mutate().frame.query("kind == 'name'").set_index("change")

    assert names()["result"].to_dict() == {
        "drop {{#vip}} from the prompt of ask": "survived",
        "drop {{#vip}} > {{text}} from the prompt of ask": "survived",
        "drop {{text}} from the prompt of ask": "survived",
        "drop {{text}} from the draft of look": "survived",
        "drop {{order}} from the once key of refund": "survived",
    }
    folder.write("fixtures/p/_expect.json", {"drafts_contain": ["About hello"]})
    assert names().query("result == 'caught'").index.tolist() == ["drop {{text}} from the draft of look"]
    for command in {re.search("`(.*)`", detail)[1] for detail in names().query("result == 'survived'")["detail"]}:
        assert folder.cli(command).code == 0
    assert set(names()["result"]) == {"caught"}
    folder.edit("config.yaml", '"type": "approval"', '"type": "approval", "max_adjust": 1')
    assert "survived" in set(names()["result"]), "a contract that fails anyway catches nothing"


@pytest.mark.parametrize(("command", "percent", "code"), [("coverage", 100, 0), ("mutate", 0, 1)])
def test_nothing_to_change_is_no_full_score_but_nothing_to_reach_is_no_hole(folder, command, percent, code):
    folder.write("config.yaml", {"agents": [{"name": "a", "tools": []}]}).write("fixtures/golden/a/t.json", PLAIN)
    ran = folder.cli(command)
    assert ran.code == 0 and "nothing to measure" in ran.output and "%" not in ran.output
    assert getattr(folder.load(), command)().percent == percent
    assert [folder.cli(f"{command} --fail-under {n}").code for n in (0, 100)] == [code, code]


def using(n, name, args, **more):
    call = {"blocks": [{"type": "tool_use", "id": f"t{n}", "name": name, "input": args}]}
    return {"message": f"m{n}", "script": [call, *PLAIN["script"]]} | more


def test_the_work_of_mutate_grows_in_step_with_a_chat(folder):
    def turn(n):
        return [
            using(n, "find", {"order": "A"}),
            using(n, "refund", {"order": f"A{n}", "amount": 1}, decisions={f"t{n}": "confirm"}),
            using(n, "hand_over", {"why": "x"}, results={f"t{n}": {"ok": False, "error": "no", "refused": True}}),
        ][n % 3]

    def work(turns):
        project(folder).write("fixtures/golden/desk/hi.json", {"turns": list(map(turn, range(turns)))})
        loaded, calls = folder.load(), 0

        def count(frame, event, _):
            nonlocal calls
            calls += event == "call"

        sys.setprofile(count)
        try:
            score = loaded.mutate()
        finally:
            sys.setprofile(None)
        assert (score.frame["kind"] == "round").sum() == 2 * turns
        return calls

    work(3)  # The first use imports.
    assert work(150) < 10 * work(15)


def test_a_turn_that_depends_on_an_earlier_one_is_mutated_within_its_chat(folder):
    basket = []

    @na.tool(effect="pure")
    def put(item: str):
        basket[:] = [] if item == "new" else [*basket, item]
        return len(basket)

    turns = [using(n, "put", {"item": item}) for n, item in enumerate(["new", "tea", "jam", "new"])]
    turns[2]["script"].insert(1, using(9, "put", {"item": "egg"})["script"][0])
    turns[3]["script"].insert(0, using(8, "put", {"item": "ham"})["script"][0])
    turns[3]["results"] = {"t8": {"ok": True, "data": 4}}
    loaded = folder.write("fixtures/golden/a/t.json", {"turns": turns}).load()
    loaded.define(agents=[{"name": "a", "tools": ["put"]}], functions=[put])
    results = loaded.mutate().frame.set_index("change")["result"]
    assert results["in fixtures/golden/a/t.json, drop round 2 of turn 4"] == "survived"
