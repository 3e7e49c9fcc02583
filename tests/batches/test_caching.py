"""What rows share is paid for once, and the cost that we report is the server's bill."""

import json
import runpy

import pandas as pd
import pytest
from support.model_server import fails, prompt_of, says
from support.shop import REPOSITORY

SHARED = "".join(f"Rule {n}: be kind to customer number {n}.\n" for n in range(200))  # About 2,000 tokens.


@pytest.fixture
def billing(server):
    # The delay lets rows that were sent too early miss the cache.
    server.otherwise = lambda request: says(prompt_of(request)[-12:])._replace(delay=0.05)
    return server.start_billing()


def table(rows=8, **more):
    return pd.DataFrame({"text": [f"{n} tickets" for n in range(rows)]} | more)


def skill(folder, prompt=SHARED + "{{text}}", **model):
    folder.write("config.yaml", {"models": {"m": {"model": "claude-sonnet-5-5"} | model}})
    return folder.write("skills/ask.yaml", {"name": "ask", "prompt": prompt}).load().skill("ask")


def writes(billing):
    return sum(bool(charge.usage["cache_creation_input_tokens"]) for charge in billing.charges)


def is_marked(server):
    return "cache_control" in json.dumps(server.requests)


def test_one_row_writes_what_all_share_and_the_rest_read_it(folder, billing):
    frame = skill(folder).map(table(), live=True, concurrency=8).frame
    assert (writes(billing), (frame["cached_tokens"] >= len(SHARED) // 4).sum()) == (1, 7)
    assert (frame["input_tokens"] > frame["cached_tokens"]).all()
    assert frame["cost"].sum() == pytest.approx(billing.total)


def test_marking_a_prompt_changes_none_of_its_text(folder, server, billing):
    skill(folder, SHARED + "{{text}}\n\nAnswer now.").map(table(), live=True)
    assert set(map(prompt_of, server.requests)) == {f"{SHARED}{text}\n\nAnswer now." for text in table()["text"]}


def test_a_column_that_is_the_same_in_every_row_is_shared_too(folder, billing):
    frame = skill(folder, "{{rules}}{{text}}").map(table(rules=SHARED), live=True).frame
    assert (frame["cached_tokens"] > 0).sum() == 7


@pytest.mark.parametrize("texts", [["a", "a b", "a  "], ["same"] * 3, ["x", " ", "\n"]], ids=repr)
def test_rows_that_add_little_or_nothing_send_no_blank_block(folder, billing, texts):
    frame = skill(folder).map(pd.DataFrame({"text": texts}), live=True).frame
    assert not frame["error"].str.contains("400").any()


@pytest.mark.parametrize(
    ("prompt", "model", "rows"),
    [
        (SHARED + "{{text}}", {"cache": False}, 3),
        ("Be kind. {{text}}", {}, 3),
        ("{{text}}" + SHARED, {}, 3),
        (SHARED + "{{text}}", {}, 1),
    ],
    ids=["turned off", "too short", "the row comes first", "one row"],
)
def test_nothing_is_marked_if_no_row_would_read_it(folder, server, billing, prompt, model, rows):
    frame = skill(folder, prompt, **model).map(table(rows), live=True).frame
    assert (is_marked(server), frame["cached_tokens"].tolist()) == (False, [0] * rows)


def test_a_lone_run_pays_for_no_cache_write(folder, billing):
    assert (skill(folder).run({"text": "tea"}, live=True).status, writes(billing)) == ("completed", 0)


def test_if_the_first_row_fails_another_goes_ahead(folder, server, billing):
    server.script = [fails(400, "This row is odd")]
    frame = skill(folder).map(table(), live=True, concurrency=8).frame
    assert ((frame["status"] == "completed").sum(), writes(billing)) == (7, 1)


def test_each_model_step_caches_its_own_prompt(folder, billing):
    steps = [{"name": name, "type": "ai", "prompt": name + SHARED + "{{text}}"} for name in ("rate", "draft")]
    folder.write("config.yaml", {"pipelines": [{"name": "two", "steps": steps}]})
    frame = folder.load().pipeline("two").map(table(), live=True, concurrency=8).frame
    assert (writes(billing), frame["cost"].sum()) == (2, pytest.approx(billing.total))


def test_a_reply_is_reused_whatever_was_marked(folder, server, billing):
    skill(folder).map(table(4), live=True)
    skill(folder).map(table(1), live=True)
    frame = skill(folder, cache=False).map(table(4), live=True).frame
    assert (len(server.requests), frame["cached_tokens"].sum()) == (4, 0)


def test_cached_rows_are_saved_and_replay(folder, billing):
    skill(folder).map(table(3), live=True).save("rows")
    assert skill(folder).test().ok and b"cache_control" not in (folder.path / "fixtures/ask/rows.jsonl").read_bytes()


@pytest.mark.parametrize("cache", [True, False])
def test_a_chat_reads_its_history_from_the_cache(folder, server, billing, cache):
    models = {"m": {"model": "claude-sonnet-5-5", "cache": cache}}
    folder.write("config.yaml", {"models": models, "agents": [{"name": "desk", "tools": []}]})
    server.otherwise = lambda request: says("Noted.", thinking="Hm.")
    chat = folder.load().agent("desk").chat(live=True)
    turns = [chat.send(message) for message in (SHARED, *"abcde")]
    assert [bool(charge.usage["cache_read_input_tokens"]) for charge in billing.charges] == [False] + [cache] * 5
    assert sum(turn.trace["cost"].sum() for turn in turns) == pytest.approx(billing.total)


def test_an_estimate_shows_what_caching_and_deferring_save(folder, server, billing):
    asking = skill(folder, max_tokens=10)
    estimate = asking.estimate(table(20))
    assert estimate.deferred_cost < estimate.cached_cost < estimate.cost / 4 and server.requests == []
    asking.map(table(20), live=True)
    assert billing.total <= estimate.cached_cost <= 2 * billing.total


def test_an_estimate_promises_no_saving_where_nothing_is_cached(folder):
    estimate = skill(folder, "Be kind. {{text}}").estimate(table())
    assert estimate.cached_cost == pytest.approx(estimate.cost)
    assert estimate.deferred_cost == pytest.approx(estimate.cost * (1 + 7 / 2) / 8)  # One row goes ahead at full price.


def test_an_estimate_names_the_rows_that_are_too_long(folder):
    df = pd.DataFrame({"text": ["short", "word " * 300_000]}, index=["note", "book"])
    assert list(skill(folder, "{{text}}", model="claude-haiku-4-5").estimate(df).too_long) == ["book"]


def test_caching_costs_a_quarter_at_most_and_less_when_deferred(server, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "tests")  # So that the benchmark's change to the path is undone.
    bills = runpy.run_path(str(REPOSITORY / "benchmarks" / "bill.py"))["bills"](server, table(200))
    assert [name for name, bill in bills.items() if not bill.agrees] == []
    assert bills["cached"].billed <= 0.25 * bills["plain"].billed
    assert bills["cached and deferred"].billed <= 0.15 * bills["plain"].billed
