"""`import`: transcripts become golden traces that pass, or nothing is saved."""

import json

import pytest
from support.helpdesk import Use, anthropic, assistant, helpdesk, openai, user

import notebook_agent as na

GOLDEN = "fixtures/golden/desk"
HELLO = [user("Hello"), assistant("Hi.")]
LOOK = Use("order", {"id": "A1"}, {"total": 40})
in_both_formats = pytest.mark.parametrize("calls", [openai, anthropic])


@pytest.fixture
def agent(folder, monkeypatch):
    monkeypatch.chdir(folder.path)
    return helpdesk(folder)


def conversation(calls, n):
    look = Use("order", {"id": f"A{n}"}, {"total": n, "email": f"buyer{n}@example.com"})
    refund = Use("refund", {"id": f"A{n}", "amount": n}, {"refunded": n})
    rounds = [
        calls(
            look, Use("search", {"query": "returns policy"}, "30 days."), Use("price", {"count": n}, {"total": 4 * n})
        ),
        calls(look._replace(result="Error: timed out", is_error=True)) + calls(look),
        [*calls(look), assistant("Shall I refund it?"), user("Yes."), *calls(refund), assistant("Asked."), user("Bye")],
        calls(look, Use("refund", {"id": f"A{n}", "amount": 900}, "Error: too much", True)),
        calls(look, Use("price", {"count": -1}, '{"error": "bad count"}', True)),
    ][n % 5]
    opening = [{"role": "system", "content": "Help."}, assistant("Welcome!")] if n % 2 else []
    asking = [user("Hello."), user([{"type": "text", "text": f"It is about order A{n}."}])]
    return [*opening, *asking, *rounds, assistant(f"I will write to buyer{n}@example.com.")]


def lines(*conversations):
    return "".join(f"{json.dumps(each)}\n" for each in conversations)


def saved(folder):
    return sorted(path.stem for path in (folder.path / GOLDEN).glob("[!_]*.json"))


@in_both_formats
def test_thirty_transcripts_pass_until_a_tool_changes(folder, agent, server, calls):
    for n in range(20):
        messages = conversation(calls, n)
        folder.write(f"logs/{n}.json", messages if n % 3 else {"model": "any", "messages": messages})
    folder.write("logs/more.jsonl", lines(*(conversation(calls, n) for n in range(20, 30))))
    ran = folder.cli("import desk logs/*.json*")
    assert ran.code == 0 and "6 proposals" in ran.output and len(saved(folder)) == 30
    assert (ran := folder.cli("test --strict")).code == 0, ran.output
    assert not server.requests and not (folder.path / "ran.txt").exists()
    assert not [path for word in ("decisions", "private") for path in folder.holding(word) if GOLDEN in path]
    for old, new, red in [("* 4", "* 5", 5), ("> 500", "> 1000", 6), ("(id: str)", "(number: str)", 30)]:
        folder.edit("actions.py", old, new)
        results = json.loads(folder.cli("test --json").output)["results"]
        assert sum(not result["ok"] for result in results if result["case"] != "_contract") == red
        folder.edit("actions.py", new, old)


@in_both_formats
def test_each_result_stays_with_its_call_and_an_error_stays_an_error(folder, agent, calls):
    down = Use("order", {"id": "A2"}, "Error: timed out", True)
    folder.write("a.json", [user("One"), user("Two"), *calls(LOOK, down), assistant("Half.")])
    assert agent.import_traces("a.json") == [f"{GOLDEN}/a.json", f"{GOLDEN}/_contract.json"]
    turn = agent.chat().send("One\n\nTwo")
    results = [(it["ok"], it.get("data"), it.get("error")) for it in turn.events if it["type"] == "tool_result"]
    assert results == [(True, {"total": 40}, None), (False, None, "Error: timed out")]


@in_both_formats
def test_a_request_body_that_ends_before_the_reply_says_what_is_missing(folder, agent, calls):
    folder.write("a.jsonl", lines([*HELLO, user("And?")], [user("A1?"), *calls(LOOK)]))
    output = folder.cli("import desk a.jsonl").output
    assert "the last message of 1 transcript" in output and "cut short" in output
    assert folder.json(f"{GOLDEN}/a-2.json")["cut_short"] and folder.cli("test --strict").code == 0


@in_both_formats
@pytest.mark.parametrize(
    ("use", "answer", "said"),
    [
        (Use("ordr", {"id": "A1"}, "x"), "Ok.", 'message 2: "ordr" is not one of the live tools'),
        (Use("order", {"id": 7}, "Error: x", True), "Ok.", "message 2: order: "),
        (LOOK, "It has been refunded.", 'message 4: the answer says "has been refunded"'),
        (Use("price", {"count": 1}, {"total": 5}), "Ok.", 'message 3: price gives {"total": 4} here'),
        (Use("price", {"count": -1}, {"total": -4}), "Ok.", "message 3: price fails here"),
        (Use("refund", {"id": "A1", "amount": 900}, "Done"), "Ok.", "message 3: refund is refused here"),
    ],
)
def test_a_transcript_that_breaks_a_rule_is_named_and_the_others_are_saved(folder, agent, calls, use, answer, said):
    folder.write("a.jsonl", lines(HELLO, [user("Hi"), *calls(use), assistant(answer)]))
    with pytest.raises(na.CheckFailed, match="1 of 2 transcripts") as raised:
        agent.import_traces("a.jsonl")
    assert f"a.jsonl:2: {said}" in str(raised.value) and traces(folder) == ["a-1"]


@pytest.mark.parametrize(
    ("broken", "said"),
    [
        ('[{"role"', "not valid JSON"),
        ({"input": []}, "neither a list of messages"),
        ([user("Hi")], "no message of the user that the assistant answers"),
        ([user("Hi"), "Hello"], "message 2: expected a mapping"),
        ([{"role": "human", "content": "Hi"}], 'message 1: "role" must be'),
        ([user([{"type": "image_url"}]), assistant("Ok")], 'message 1: a part of the type "image_url"'),
        ([user("Hi"), openai(LOOK)[0], assistant("Ok")], 'message 2: the call "call_0" of order has no result'),
        ([user("Hi"), anthropic(LOOK)[1], assistant("Ok")], 'message 2: it is a result for "t0"'),
        ([user("Hi"), *openai(LOOK._replace(arguments=[1]))], "message 2: the arguments of order are not"),
        ([user("Hi"), assistant(None) | {"function_call": {"name": "order"}}], 'message 2: "function_call"'),
    ],
)
def test_a_broken_transcript_is_named_with_its_place(folder, agent, broken, said):
    folder.write("a.jsonl", lines(HELLO) + (broken if isinstance(broken, str) else json.dumps(broken)))
    with pytest.raises(na.CheckFailed, match=f"a.jsonl:2: .*{said}"):
        agent.import_traces("a.jsonl")
    assert traces(folder) == ["a-1"]


def traces(folder):
    return sorted(path.stem for path in (folder.path / GOLDEN).glob("[!_]*.json"))


def test_every_transcript_that_is_left_out_is_named_and_the_command_fails(folder, agent):
    folder.write("a.jsonl", lines(*[[user("Hi")]] * 40))
    assert "Saved: 0 traces" in folder.cli("import desk a.jsonl").output and not (folder.path / "fixtures").exists()
    folder.write("b.json", json.dumps(HELLO))
    ran = folder.cli("import desk a.jsonl b.json")
    assert ran.code == 1 and "40 of 41 transcripts" in ran.output and "Saved: 1 trace." in ran.output
    assert all(f"a.jsonl:{n}" in ran.output for n in range(1, 41)) and traces(folder) == ["b"]
    assert folder.cli("test --strict").code == 0


def test_a_transcript_that_is_left_out_still_says_what_to_redact(folder, agent):
    found = Use("ordr", {"id": "A1"}, {"email": "ann@cafe.example"})
    folder.write("a.jsonl", lines([user("I am ann@cafe.example"), assistant("Hi")], [user("Hi"), *openai(found)]))
    with pytest.raises(na.CheckFailed, match="1 of 2 transcripts"):
        agent.import_traces("a.jsonl", redact=["email"])
    assert "ann@" not in folder.read(f"{GOLDEN}/a-1.json")


def test_a_pattern_that_matches_nothing_is_an_error(agent):
    with pytest.raises(na.UsageError, match='no file matches "logs/'):
        agent.import_traces("logs/*.json")


def test_importing_again_neither_doubles_nor_replaces(folder, agent):
    first, second, third = ([user(text), assistant("Hi.")] for text in "123")
    folder.write("a.jsonl", lines(first, second, second))
    paths, before = agent.import_traces("a.jsonl"), folder.contents()
    assert agent.import_traces("a.jsonl") == paths and folder.contents() == before
    folder.write("a.jsonl", lines(third, first, second))
    agent.import_traces("a.jsonl", overwrite=True)
    assert [folder.json(f"{GOLDEN}/{name}.json")["message"] for name in saved(folder)] == ["1", "3", "2"]
    folder.write("a.jsonl", lines(HELLO))
    with pytest.raises(na.ProjectError, match="would replace what is recorded"):
        agent.import_traces("a.jsonl")
    agent.import_traces("a.jsonl", overwrite=True)
    assert folder.json(f"{GOLDEN}/a-1.json")["message"] == "Hello" and len(saved(folder)) == 3


def test_files_of_one_name_in_two_folders_are_both_kept(folder, agent):
    folder.write("logs/a/_chat.json", HELLO).write("logs/b/_chat.json", [user("Bye"), assistant("Bye.")])
    agent.import_traces("logs/**/*.json")
    assert saved(folder) == ["chat", "chat-2"]


@in_both_formats
def test_a_redacted_value_is_in_no_trace_whichever_transcript_names_its_field(folder, agent, calls):
    refund = Use("refund", {"id": "A1", "amount": 5}, {"email": "payee@example.com"})
    folder.write("logs/buyer0@example.com.json", conversation(calls, 0))
    folder.write("logs/b.json", [user("I am buyer0@example.com"), assistant("Hi.")])
    folder.write("logs/c.json", [user("Refund"), *calls(refund), assistant("It goes to payee@example.com.")])
    with pytest.raises(na.UsageError, match='no field "emial"'):
        agent.import_traces("logs", redact=["emial"])
    paths = agent.import_traces("logs", redact=["email"])
    assert not [path for path in paths if "example.com" in folder.read(path) or "buyer" in path]
    assert agent.import_traces("logs", redact=["email"]) == paths and folder.cli("test --strict").code == 0
