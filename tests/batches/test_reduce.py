"""`reduce` shows each row to the model once, pays for nothing twice, and gives no answer for part of a group."""

import re
import threading
from itertools import chain

import pandas as pd
import pytest
from support.model_server import fails, prompt_of, says

import notebook_agent as na
from notebook_agent.base.values import digest
from notebook_agent.tables.across.reducer import cuts
from notebook_agent.ui.jupyter.queue_presenters import presenter_for

IDS = {"type": "object", "properties": {"ids": {"type": "array", "items": {"type": "integer"}}}, "required": ["ids"]}
LIST = {"name": "list", "prompt": "List {{#rows}}<{{text}}>{{/rows}}", "output_schema": IDS}
MERGE = {"name": "merge", "prompt": "Merge {{#rows}}<{{ids}}>{{/rows}}", "output_schema": IDS}
MODEL = {"model": "claude-sonnet-5-5", "max_tokens": 100}


def table(rows=30):
    return pd.DataFrame({"theme": ["ab"[n % 2] for n in range(rows)], "text": [f"c{n}" for n in range(rows)]})


def numbers(request):
    return [int(found) for found in re.findall(r"\d+", prompt_of(request))]


def answer(request):
    return says({"ids": numbers(request)})


def asked(server, word="List"):
    return [numbers(request) for request in server.requests if prompt_of(request).startswith(word)]


@pytest.fixture
def skill(folder, server):
    server.otherwise = answer
    folder.write("config.yaml", {"models": {"m": MODEL}}).write("skills/merge.yaml", MERGE)
    return folder.write("skills/list.yaml", LIST).load().skill("list")


@pytest.mark.parametrize("size", [1, 2, 4])
def test_every_row_reaches_one_call_and_a_second_run_pays_for_nothing(skill, server, size):
    batch = skill.reduce(table(), by="theme", size=size, combine="merge", live=True)
    frame, sent = batch.frame, len(server.requests)
    assert frame[["theme", "row_count", "status"]].values.tolist() == [["a", 15, "completed"], ["b", 15, "completed"]]
    assert frame["ai_output.ids"].tolist() == [list(range(0, 30, 2)), list(range(1, 30, 2))]
    assert sorted(n for call in asked(server) for n in call) == list(range(30))
    assert max(map(len, asked(server))) <= size
    parts = batch.parts
    assert len(parts) == sent and parts["rows"].tolist() == parts["ai_output.ids"].tolist()
    assert parts["cost"].groupby(level=0).sum().tolist() == pytest.approx(frame["cost"].tolist())
    again = skill.reduce(table().assign(unused=1), by="theme", size=size, combine="merge", live=True).frame
    assert again["ai_output.ids"].tolist() == frame["ai_output.ids"].tolist()
    assert len(server.requests) == sent and again["cost"].sum() == 0


def test_a_group_that_fits_is_one_call_and_empty_values_are_a_group(skill, server):
    rows = pd.DataFrame({"theme": [None, "a", float("nan"), ""], "text": ["c0", "c1", None, "c3"]}, index=[7, 7, 7, 8])
    batch = skill.using(prompt="List {{theme}}: {{#rows}}<{{text}}>{{/rows}}").reduce(rows, "theme", 3, live=True)
    assert sorted(map(prompt_of, server.requests)) == ["List : <c0><><c3>", "List a: <c1>"]
    assert batch.parts[["rows", "positions"]].values.tolist() == [[[7, 7, 8], [0, 2, 3]], [[7], [1]]]
    assert batch.frame["theme"].isna().tolist() == [True, False]


def test_by_takes_several_columns_or_none_and_an_empty_table_has_no_groups(skill, server):
    rows = table(4).assign(year=[1, 1, 1, 2], id=list("wxyz"))
    parts = skill.reduce(rows, by=["theme", "year"], key="id", live=True).parts
    assert parts[["theme", "year", "keys"]].values.tolist() == [["a", 1, ["w", "y"]], ["b", 1, ["x"]], ["b", 2, ["z"]]]
    assert skill.reduce(rows, live=True).frame["ai_output.ids"].tolist() == [[0, 1, 2, 3]]
    for empty, by in [(rows[:0], None), (rows[:0], "theme"), ([], "theme")]:
        batch = skill.reduce(empty, by=by, live=True)
        assert batch.frame.empty and batch.parts.empty and batch.save("none") == [] and "0 rows" in batch._html()
        assert skill.reduce(empty, by=by, estimate=True).calls == 0
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        (None, {"by": "theme", "size": 14}, 'the group ["a"] has 15 rows, which is more than size=14'),
        (None, {"by": "them"}, 'by: there is no column "them". Did you mean'),
        (None, {"size": 0}, "size takes a whole number"),
        (None, {"combine": len}, "combine takes a skill"),
        (None, {"size": 5, "combine": "list"}, 'its rows are replies of "list", which have no "text"'),
        ("{{#rows}}{{txt}}{{/rows}}", {}, 'the table has no column "txt"'),
        ("{{text}}", {}, "does not show the rows"),
        ("{{theme}} {{rows}}", {}, "Add it to by"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_spent(skill, server, prompt, options, message):
    with pytest.raises(na.UsageError, match=re.escape(message)):
        (skill.using(prompt=prompt) if prompt else skill).reduce(table(), live=True, **options)
    assert not server.requests


def test_a_group_that_is_too_long_for_the_model_is_split(skill, folder, server):
    folder.write("config.yaml", {"models": {"m": MODEL | {"model": "claude-haiku-4-5"}}})
    rows = pd.DataFrame({"text": [f"c{n} " + "word " * 50_000 for n in range(3)]})
    with pytest.raises(na.UsageError, match="too long for one call"):
        skill.reduce(rows, live=True)
    assert skill.reduce(rows, combine="merge", live=True).frame["ai_output.ids"].tolist() == [[0, 1, 2]]
    assert sorted(asked(server)) == [[0, 1], [2]]


def test_replies_that_do_not_fit_together_still_end_in_one():
    assert list(cuts([9] * 5, "abcde", size=1, room=3, fewest=2)) == [range(2), range(2, 4), range(4, 5)]


def test_a_row_that_is_removed_from_the_middle_moves_few_cuts():
    def parts(items):
        return {tuple(items[at] for at in cut) for cut in cuts([1] * len(items), items, 50, 1000, 1)}

    items = [digest(n) for n in range(2000)]
    changed = [len(parts(items[:at] + items[at + 1 :]) - parts(items)) for at in range(0, 2000, 50)]
    assert sum(changed) / len(changed) < 2


def test_appended_rows_pay_only_for_the_calls_that_they_change(skill, server):
    skill.reduce(table(60), by="theme", size=10, combine="merge", live=True)
    server.requests.clear()
    frame = skill.reduce(table(61), by="theme", size=10, combine="merge", live=True).frame
    assert frame["ai_output.ids"][0] == list(range(0, 61, 2)) and frame["cost"][1] == 0
    assert len(asked(server)) <= 2 and len(asked(server, "Merge")) == 1


def test_a_part_that_fails_fails_its_group_until_it_is_resumed(skill, server):
    server.otherwise = lambda request: fails(400) if 12 in numbers(request) else answer(request)
    batch = skill.reduce(table(), by="theme", size=10, combine="merge", live=True)
    frame = batch.frame
    assert frame["status"].tolist() == ["failed", "completed"] and pd.isna(frame["ai_output.ids"][0])
    assert re.match(r"part \d of \d in round 1 \(rows \d+ to \d+\): ", frame["error"][0])
    assert frame["error"][0] in repr(batch) and len(asked(server, "Merge")) == 1
    server.otherwise = answer
    server.requests.clear()
    assert batch.resume().frame["ai_output.ids"][0] == list(range(0, 30, 2)) and len(server.requests) == 2


def test_a_bad_cell_fails_its_group_at_no_cost(skill, server):
    frame = skill.reduce(table(4).replace("c2", "#N/A"), by="theme", live=True).frame
    assert frame["error"][0].startswith("in row 2, the column text holds") and asked(server) == [[1, 3]]


def test_one_max_cost_holds_over_all_rounds_and_reruns(skill, server):
    billing = server.start_billing()
    server.otherwise = lambda request: says({"ids": numbers(request)}, tokens=(1, 100))
    options = {"size": 2, "combine": "merge", "live": True, "concurrency": 1}
    for _ in range(2):
        batch = skill.reduce(table(8), max_cost=0.0075, **options)
        assert batch.frame["status"].tolist() == ["ready"] and "reduce again" in repr(batch)
    assert asked(server, "Merge") and billing.total <= 0.0075
    assert skill.reduce(table(8), max_cost=1, **options).frame["ai_output.ids"].tolist() == [list(range(8))]
    assert len(server.requests) == 7


def test_the_queue_says_to_reduce_again_after_a_restart(skill):
    assert "run the same `reduce`" in presenter_for(skill.reduce(table(2), live=True).review()).way_back()


def test_an_unfinished_reduce_keeps_its_sum_when_rows_are_added(skill, server):
    billing = server.start_billing()
    server.otherwise = lambda request: says({"ids": numbers(request)}, tokens=(1, 100))
    options = {"size": 2, "combine": "merge", "live": True, "concurrency": 1, "max_cost": 0.0075}
    for rows in (8, 10, 12):
        assert skill.reduce(table(rows), **options).frame["status"].tolist() == ["ready"]
    assert billing.total <= 0.0075


def test_deferred_rounds_are_collected_by_a_rerun_by_resume_or_by_wait(skill, folder, server):
    billing, options = server.start_billing(), {"size": 2, "combine": "merge", "live": True, "deferred": True}
    assert skill.reduce(table(8), **options).frame["status"].tolist() == ["queued"]
    server.batches.end()
    batch = folder.load().skill("list").reduce(table(8), **options)
    assert batch.wait(timeout=0).frame["status"].tolist() == ["queued"] and "Queued rows" in repr(batch)
    with pytest.raises(na.UsageError, match="still queued"):
        skill.reduce(table(8), fresh=True, **options)
    server.batches.end()
    assert batch.resume().parts["round"].max() == 3
    server.batches.end()
    assert batch.wait(every=0).frame["ai_output.ids"].tolist() == [list(range(8))] and len(billing.charges) == 7


def test_a_kill_in_a_later_round_repeats_no_finished_call(skill, folder, server):
    reached, killed = threading.Event(), threading.Event()

    def hang(request):
        if prompt_of(request).startswith("Merge"):
            reached.set()
            killed.wait(60)
        return answer(request)

    server.otherwise, rows = hang, table(4).to_dict("records")
    code = f"import notebook_agent as na; na.load().skill('list').reduce({rows}, size=2, combine='merge', live=True)"
    process = folder.spawn("-c", code)
    assert reached.wait(60)
    process.kill()
    process.communicate()
    killed.set()
    assert skill.reduce(rows, size=2, combine="merge", live=True).frame["ai_output.ids"].tolist() == [[0, 1, 2, 3]]
    assert len(asked(server)) == 2


def test_every_round_goes_through_dask(skill, server):
    from distributed import Client

    with Client(n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None) as client:
        submit, sent = client.submit, []
        client.submit = lambda *args, **more: sent.append(1) or submit(*args, **more)
        frame = skill.reduce(table(4), size=2, combine="merge", live=True, executor=client).frame
    assert frame["ai_output.ids"].tolist() == [[0, 1, 2, 3]] and len(sent) >= len(server.requests) == 3


def test_the_estimate_is_a_ceiling_and_knows_what_is_paid_for(skill, server):
    options = {"by": "theme", "size": 4, "combine": "merge"}
    before = skill.reduce(table(), estimate=True, **options)
    assert not server.requests and before.rows == 30 and "sample" not in repr(before)
    frame = skill.reduce(table(), live=True, **options).frame
    assert len(server.requests) <= before.calls <= 2 * len(server.requests) and frame["cost"].sum() <= before.cost
    after = skill.reduce(table(), estimate=True, **options)
    assert (after.calls, after.cost, after.paid) == (0, 0, 30)
    assert skill.reduce(table(31), estimate=True, **options).paid == 15
    assert skill.reduce(table(), estimate=True, fresh=True, **options).calls == before.calls


def test_a_saved_reduce_replays_and_is_red_once_a_row_or_what_a_prompt_uses_changes(skill, folder, server):
    options = {"by": "theme", "size": 4, "combine": "merge"}
    batch = skill.reduce(table().assign(run_id="live", cost=0.1), live=True, **options)
    assert {"fixtures/list/all.jsonl", "fixtures/merge/all.jsonl"} < set(batch.save("all"))
    server.requests.clear()
    replay = skill.reduce(table().assign(run_id="offline", cost=None), **options)
    assert replay.frame["ai_output.ids"].tolist() == batch.frame["ai_output.ids"].tolist()
    assert replay.save("all") and folder.cli("test list merge --strict").code == 0
    assert "rows" not in (ran := folder.cli("validate")).output and ran.code == 0
    changed = skill.reduce(table().replace("c2", "c99"), **options).frame
    assert changed["status"].tolist() == ["failed", "completed"] and "not recorded" in changed["error"][0]
    folder.write("skills/merge.yaml", MERGE | {"prompt": "Merge {{#rows}}<>{{/rows}}"})
    assert folder.cli("test merge").code == 1 and not server.requests


def test_redaction_reaches_the_replies_that_combine_reads(skill, folder, server):
    for name, prompt in {"list": "{{#rows}}{{email}} {{/rows}}", "merge": "{{#rows}}{{.}} {{/rows}}"}.items():
        folder.write(f"skills/{name}.yaml", {"name": name, "prompt": prompt})
    server.otherwise = lambda request: says(prompt_of(request))
    rows = [{"email": f"{name}@example.org"} for name in ("ann", "bob", "cyd", "dee", "eve")]
    skill.reduce(rows, size=2, combine="merge", live=True).save("all", redact=["email"])
    assert "ann@" not in folder.read("fixtures/list/all.jsonl") + folder.read("fixtures/merge/all.jsonl")
    replay = skill.reduce(rows, size=2, combine="merge")
    assert replay.frame["status"].tolist() == ["completed"] and replay.save("all", redact=["email"])


def test_an_answer_is_corrected_written_and_kept(skill, folder):
    options = {"by": "theme", "size": 4, "combine": "merge", "live": True}
    batch = skill.reduce(table(9), **options)
    frame = batch.frame
    batch.label(frame.assign(**{"ai_output.ids": [[1], frame["ai_output.ids"][1]]}))
    again = skill.reduce(table(9), **options)
    assert again.frame[["reviewed", "ai_output.ids"]].values.tolist() == [
        ["corrected", [1]],
        ["confirmed", [1, 3, 5, 7]],
    ]
    assert pd.read_csv(again.write(folder.path / "out.csv"))["row_count"].tolist() == [5, 4]


def test_a_check_holds_each_reply_to_its_own_rows(skill, folder, server):
    @na.action(effect="pure")
    def is_quoted(ai_output, rows):
        known = {str(n) for n in chain(*(row.get("ids") or [row["text"][1:]] for row in rows))}
        if not known.issuperset(map(str, ai_output["ids"])):
            raise na.Refusal("that is in no row")

    project = folder.load()
    project.define(skills=[it | {"check": "is_quoted", "retries": 0} for it in (LIST, MERGE)], functions=[is_quoted])
    server.otherwise = lambda request: says({"ids": [99]}) if "Merge <[1" in prompt_of(request) else answer(request)
    frame = project.skill("list").reduce(table(8), by="theme", size=2, combine="merge", live=True).frame
    assert frame["status"].tolist() == ["completed", "failed"] and "that is in no row" in frame["error"][1]
    assert pd.isna(frame["ai_output.ids"][1])


def test_forget_erases_the_calls_that_hold_a_customers_row(skill, folder):
    rows = table(8).assign(email=["ann@example.org", *"bcdefgh"])
    skill.reduce(rows, size=2, combine="merge", live=True)
    # Of seven calls: her part, and the one in each later round that was made from it.
    assert len(folder.load().forget(containing="ann@example.org", yes=True).runs) == 3
    assert not folder.holding("ann@example.org")
