"""What counts when an agent is scored: free text, its own rules, a row's history, and the names that scorers get."""

import json

import pandas as pd
import pytest
from support.helpdesk import Use, assistant, helpdesk, openai, user
from support.model_server import prompt_of, says, system_of
from support.sorting import messages

import notebook_agent as na

IGNORE = {"search": ["query"]}


def answer(request):
    """It searches and then proposes a refund, as in the traces unless its system prompt says otherwise."""
    told, rounds = system_of(request), len(request["messages"]) // 2
    query = "returns policy" if "reword" in told else "return policy"
    return [
        says("", ("s", "search", {"query": query, "shelf": "blog" if "blog" in told else "help"})),
        says("", ("r", "refund", {"id": "A1", "amount": 400 if "generous" in told else 40})),
        says("Please confirm."),
    ][rounds]


@pytest.fixture
def agent(folder, server):
    agent, server.otherwise = helpdesk(folder), answer
    search = openai(Use("search", {"query": "return policy", "shelf": "help"}, "30 days."))
    refund = openai(Use("refund", {"id": "A1", "amount": 40.0}, "Proposed"))
    for name in "ab":
        folder.write(f"logs/{name}.json", [user(f"Refund, says {name}"), *search, *refund, assistant("Confirm?")])
    agent.import_traces(folder.path / "logs")
    return agent


def means(agent, *systems, **more):
    variants = {system: agent.using(system=system) for system in systems}
    return na.evaluate(variants, live=True, **more).summary["mean"].tolist()


def test_a_reworded_search_differs_until_ignore_says_and_scores_no_lower_than_a_wrong_refund(agent, server, folder):
    ev = na.evaluate({it: agent.using(system=it) for it in ("usual", "reword", "generous")}, live=True)
    assert ev.summary["mean"].tolist() == [1, 0, 0]
    assert 'The query of search is "returns policy"' in repr(ev) and f"ignore={json.dumps(IGNORE)}" in repr(ev)
    assert means(agent, "reword", "generous", ignore=IGNORE) == [1, 0]
    assert not (folder.path / "ran.txt").exists()


def test_an_argument_that_is_left_out_equals_its_default(agent, server):
    server.otherwise = lambda request: (
        answer(request) if request["messages"][1:] else says("", ("s", "search", {"query": "return policy"}))
    )
    assert means(agent, "usual") == [1]


def test_rewording_hides_no_other_difference(agent):
    assert means(agent, "usual", "reword, generous") == [1, 0]
    assert means(agent, "reword, generous", "reword, blog", ignore=IGNORE) == [0, 0]


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({"ignore": {"serch": ["query"]}}, 'no tool "serch". Did you mean'),
        ({"ignore": {"search": ["qury"]}}, 'no argument "qury". Did you mean'),
        ({"ignore": ["query"]}, "ignore takes"),
        ({"ignore": IGNORE, "df": pd.DataFrame({"message": ["a", "b"]})}, "goes with golden traces"),
    ],
)
def test_an_ignore_that_would_do_nothing_is_refused(agent, server, more, said):
    with pytest.raises(na.UsageError, match=said):
        na.evaluate(agent, live=True, **more)
    assert not server.requests


def test_ignore_is_saved_and_a_change_of_it_makes_the_scorecard_stale(agent, folder):
    folder.edit("config.yaml", "name: desk,", "name: desk, system: reword,")
    na.evaluate(agent, ignore=IGNORE, live=True).save("desk", at_least={"same_tools": 1})
    assert folder.cli("eval").code == 0 and folder.cli("eval --live").code == 0
    folder.edit("evals/desk/eval.json", '"query"', '"query", "shelf"')
    assert (ran := folder.cli("eval")).code == 1 and "the ignore of the evaluation was" in ran.output


@pytest.mark.parametrize("rule", ["never_say: [done]", "must_say_one_of: [confirm]"])
@pytest.mark.parametrize("name", ["desk", "step", "items"])
def test_an_agents_own_rules_hold_on_a_table(sorting, rule, name):
    sorting.folder.edit("config.yaml", "{name: desk,", f"{{name: desk, {rule},")
    step = {"name": "ask", "type": "agent", "agent": "desk", "prompt": "{{message}}"}
    items = step | {"type": "each", "over": "items"}
    sorting.project.define(pipelines=[{"name": "step", "steps": [step]}, {"name": "items", "steps": [items]}])
    sorting.server.otherwise = lambda request: says("Done." if "A1" in prompt_of(request) else "Please confirm.")
    table = pd.DataFrame({"message": text, "items": [{"message": text}]} for text in ("A1", "A2"))
    subject = sorting.project.agent(name) if name == "desk" else sorting.project.pipeline(name)
    frame = na.evaluate(subject, table, scorers={"one": lambda: True}, live=True).frame
    assert frame["one"].tolist() == [0, 1] and rule.partition(":")[0] in frame["error"].iloc[0]


def test_a_rows_history_is_sent_also_after_an_edit_and_from_a_scorecard(sorting):
    sorting.server.otherwise = lambda _: says("Fine.")
    earlier = [user("My order is A1"), assistant("Noted.")]
    table = pd.DataFrame({"id": list("abc"), "message": "Where?", "history": [earlier, json.dumps(earlier), None]})

    def evaluate():
        desk = sorting.project.agent("desk")
        return na.evaluate(desk, table.assign(uses=[[]] * 3), "uses", field="tools", key="id", live=True)

    def sent():
        requests, sorting.server.requests[:] = sorting.server.requests[:], []
        return sorted(len(request["messages"]) for request in requests)

    evaluate().save("desk", at_least={"accuracy": 1})
    assert sent() == [1, 3, 3]
    assert sorting.folder.cli("eval --live").code == 0 and sent() == [1, 3, 3]
    table["history"] = [earlier * 2, json.dumps(earlier), None]
    evaluate()
    assert sent() == [5]
    table["history"] = [earlier, [{"role": "system", "content": "Hi"}], None]
    with pytest.raises(na.ProjectError, match='row 1: history entry 1: "role" must be'):
        evaluate()
    assert sent() == []


def test_a_scorer_and_a_judge_get_what_the_run_produced_and_the_label_as_truth(sorting):
    seen = []

    def note(**given):
        seen.append(given)
        return True

    table = messages(2).assign(**{"ai_output.why": "old", "ai_output.gone": "old", "calls": "old"})
    table = table.rename(columns={"label": "tools"})
    judge = sorting.project.skill("kind")
    ev = sorting.evaluate(rows=table, truth="tools", field="topic", scorers={"note": note, "kind": judge})
    assert [(it["tools"], it["truth"]) for it in seen] == [([], "billing"), ([], "delivery")]
    assert "old" not in str(seen) and ev.frame["kind"].tolist() == [1, 0]


def test_a_judge_and_a_scorer_read_the_logged_reply_and_an_edit_of_it_makes_the_scorecard_stale(agent, server, folder):
    judge = {"name": "as_good", "prompt": "Judge {{ai_output}} against {{logged_output}}"}
    folder.write("skills/as_good.yaml", judge | {"output_schema": {"score": {"type": "boolean"}}})
    server.otherwise = lambda it: says({"score": True}) if "Judge" in str(it["messages"]) else answer(it)
    project = folder.load()
    agent = project.agent("desk")
    ev = na.evaluate(agent, scorers={"seen": lambda logged_output: logged_output == "Confirm?"}, live=True)
    assert ev.frame["seen"].all()
    na.evaluate(agent, live=True).save("calls")
    na.evaluate(agent, scorers=[project.skill("as_good")], live=True).save("words")
    assert prompt_of(server.requests[-1]) == "Judge Please confirm. against Confirm?"
    assert folder.cli("eval").code == 0
    trace = folder.path / "fixtures/golden/desk/a.json"
    trace.write_text(trace.read_text().replace("Confirm?", "Confirm!"))
    assert (folder.cli("eval calls").code, folder.cli("eval words").code) == (0, 1)


def test_rows_that_got_worse_only_in_their_words_are_listed_with_the_replies(agent, server):
    def curtly(request):
        return says("No.") if "curt" in system_of(request) and len(request["messages"]) > 4 else answer(request)

    server.otherwise = curtly
    scorers = {"kind": lambda ai_output, logged_output: "confirm" in ai_output}
    ev = na.evaluate({"old": agent, "new": agent.using(system="Be curt.")}, scorers=scorers, live=True)
    listed = repr(ev).partition("Which rows got worse?")[2]
    assert '"new" is worse than "old" in 2 rows, by kind.' in listed
    assert "Confirm?  Please confirm.  No." in listed
