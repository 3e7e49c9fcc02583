"""An `each` step: its items, what its parent is charged, and when it ends."""

from dataclasses import replace

import pandas as pd
import pytest
from support.engine import PAID, RAISES, act, agent, agent_step, ai, each_step, gate, outlines, send

from notebook_agent.base import limits
from notebook_agent.base.faults import Fault
from notebook_agent.base.values import clean, lookup
from notebook_agent.engine import budgets, commands, each
from notebook_agent.engine.budgets import Amount
from notebook_agent.engine.each import Child
from notebook_agent.engine.event_fields import Reservation
from notebook_agent.engine.events import Failed, Gathered, Kept, Spawned
from notebook_agent.engine.requests import Failure, Reply

MAIL = ai(), gate(), act(send)
TWO = [{"to": "al"}, {"to": "bo"}]
LISTS = ai("list", "List them", output_schema={"items": {"type": "array"}})


class Children:
    """Runs on the bench, one for each key. An item that gets none has a fault in `refused`, or is `erased`."""

    def __init__(self, bench, steps):
        self.bench, self.steps, self.runs, self.refused, self.erased, self.calls = bench, steps, {}, {}, {}, []

    def open(self, call):
        self.calls.append(call)
        for item in call.items:
            if item.key not in self.refused | self.erased and (call.fresh or item.key not in self.runs):
                self.runs[item.key] = self.bench.start(*self.steps, key=item.key, data=item.data)
        return [
            Child(item, self._state(item), self.refused.get(item.key), self.erased.get(item.key)) for item in call.items
        ]

    def _state(self, item):
        return self.runs[item.key].state if item.key in self.runs else None

    def drive(self, call, opened):
        for child in opened:
            if child.state and child.status == "ready":
                self.runs[child.item.key].resume()
        return [replace(child, state=self._state(child.item)) for child in opened]


def parent(bench, items=TWO, child=MAIL, before=(), after=(), children=None, **keys):
    data = {"to": "all"} if items is None else clean({"items": items})
    run = bench.start(*before, each_step(*child, **keys), *after, data=data)
    run.children = children or Children(bench, child)
    return run


def test_the_step_waits_for_every_child_and_leaves_how_each_ended(bench):
    run = parent(bench, key="to", save_as="mails").resume()
    al, bo = run.children.runs.values()
    al.approve()
    assert (run.resume().status, run.state.pending, each.latest(run.state).step) == ("waiting", None, "all")
    bo.skip()
    assert run.resume().status == "completed"
    assert [(mail["status"], mail["data"]["to"]) for mail in run.state.data["mails"]] == [
        ("completed", "al"),
        ("skipped", "bo"),
    ]
    assert isinstance(each.latest(run.state), Gathered)
    assert [args["to"] for _, args in bench.written] == ["al"]


def test_with_nobody_to_drive_children_the_run_stops_before_the_step(bench):
    run = bench.run(each_step(*MAIL), data={"items": TWO})
    assert (run.status, each.latest(run.state)) == ("ready", None)


def test_the_children_are_on_disk_before_any_of_them_spends(bench):
    run, known = parent(bench), []
    drive = run.children.drive
    run.children.drive = lambda *args: known.append(run.store.durable[-1]) or drive(*args)
    run.resume()
    assert [child.run for child in known[0].children] == [child.id for child in run.children.runs.values()]


def test_an_empty_list_leaves_an_empty_list(bench):
    assert parent(bench, []).resume().state.data["all"] == []


@pytest.mark.parametrize(
    ("items", "given"),
    [
        (["al", 2, None], [{"item": "al"}, {"item": 2}, {"item": None}]),
        (pd.DataFrame(TWO), TWO),
        (pd.DataFrame(TWO).set_index("to"), TWO),
    ],
)
def test_a_child_sees_only_its_item(bench, items, given):
    run = parent(bench, items, [gate()]).resume()
    assert [child.state.data for child in run.children.runs.values()] == given == each.listed_by(run.state)


def test_a_timestamp_is_a_key_as_run_data_spells_it(bench):
    run = parent(bench, pd.DataFrame({"at": pd.to_datetime(["2026-01-02"])}), [gate()], key="at").resume()
    assert list(run.children.runs) == ["2026-01-02T00:00:00"]


def test_equal_items_of_one_list_are_records_of_their_own(bench):
    run = parent(bench, [TWO[0], TWO[1], TWO[0]]).resume()
    first, _, again = run.children.runs
    assert (first[:-1], first[-1], again[-1]) == (again[:-1], "0", "1")


@pytest.mark.parametrize(
    ("items", "key", "error"),
    [
        (None, None, 'over needs "items"'),
        ("al", None, "must be a list or a DataFrame"),
        ({"to": "al"}, None, "must be a list or a DataFrame"),
        ([0] * (limits.ITEMS + 1), None, "has 10,001 items, and the limit is 10,000"),
        (pd.DataFrame({"n": range(limits.ITEMS + 1)}), None, "has 10,001 items"),
        ([{"ids": 1}], "id", 'item 1 has no "id". Did you mean'),
        ([{"id": 1}, {"id": None}], "id", '"id" of item 2 is'),
        ([{"id": " "}], "id", "not empty"),
        ([{"id": [1]}], "id", "A key is text, a number or a file"),
        ([{"id": 7}, {"id": 8}, {"id": "7 "}], "id", 'items 1 and 3 have the same "id"'),
        ([{"id": 7}], ["@root.order", "id"], 'the run has no "order"'),
        ([{"id": 7}], ["@root.items", "id"], '"items" of the run is'),
        ([{"a": 1, "b": 2}] * 2, ["a", "b"], 'items 1 and 2 have the same "a, b"'),
    ],
)
def test_bad_items_fail_the_step_before_any_child_starts(bench, items, key, error):
    run = parent(bench, items, **{"key": key} if key else {}).resume()
    assert error in run.error
    assert (run.children.runs, bench.model_calls) == ({}, [])


def test_the_parent_is_charged_once_for_each_call_of_a_child(bench):
    run = parent(bench).resume()
    assert (run.state.tokens, run.state.cost) == (30, 0.5)
    events = len(run.state.events)
    assert len(run.resume().state.events) == events
    next(iter(run.children.runs.values())).adjust("Shorter")
    assert (run.resume().state.tokens, run.state.cost) == (45, 0.75)


def test_a_second_parent_is_not_charged_for_what_the_first_has_spent(bench):
    first = parent(bench).resume()
    assert (parent(bench, children=first.children).resume().state.tokens, len(bench.model_calls)) == (0, 2)


def test_one_unknown_cost_makes_the_sum_unknown(bench):
    bench.replies = [Reply("Hello", replace(PAID, cost=None))]
    meter = parent(bench).resume().events(Spawned)[-1].meter
    assert (meter.tokens, meter.cost) == (30, None)


def test_a_failed_child_fails_the_step_only_after_the_others_end(bench):
    bench.replies = [Failure(Fault("overloaded"))]
    run = parent(bench, key="to").resume()
    al, bo = run.children.runs.values()
    assert run.status == "waiting"
    bo.approve()
    assert run.resume().error.startswith('step "all": 1 of 2 items failed:\nitem "al": overloaded')
    al.resume().approve()
    assert (run.resume().status, len(bench.written)) == ("completed", 2)


def test_the_failure_names_three_items_and_passes_up_what_stops_a_batch(bench):
    bench.replies = [Failure(Fault("overloaded"))] * 4 + [Failure(Fault("bad key", "setup"))]
    fault = parent(bench, [{"to": n} for n in range(5)]).resume().state.failure.fault
    assert [line.partition(":")[0] for line in fault.message.splitlines()[1:]] == [
        "item 5",
        "item 1",
        "item 2",
        "and 2 more",
    ]
    assert fault.cause == "setup"


def test_an_item_that_gets_no_run_fails_the_step(bench):
    run = parent(bench, child=[ai()], key="to")
    run.children.refused["bo"] = Fault("its key is blocked")
    assert 'item "bo": its key is blocked' in run.resume().error
    assert [(child.run, child.error) for child in run.state.spawned.children][1] == ("", "its key is blocked")


@pytest.mark.parametrize(
    ("children", "status"),
    [
        ({"completed", "failed", "skipped"}, "ready"),
        ({"ready", "queued"}, "queued"),
        ({"queued", "in_doubt"}, "in_doubt"),
        ({"in_doubt", "running"}, "running"),
        ({"running", "waiting"}, "waiting"),
    ],
)
def test_a_parent_has_the_most_urgent_status_of_its_children(children, status):
    assert each.status_of_parent(children) == status


def test_step_again_asks_for_fresh_children_once_and_repeats_no_write(bench):
    run = parent(bench, child=[ai(), act(send)]).resume().step("all", again=True)
    assert [call.fresh for call in run.children.calls] == [False, True]
    assert (run.status, len(bench.model_calls), len(bench.written)) == ("completed", 4, 2)


def test_resume_again_takes_the_mended_child_and_keeps_the_children(bench):
    bench.troubles = [RAISES]
    run = parent(bench, child=[ai(), act(send)]).resume()
    mended = outlines(each_step(ai(), act(send, vars={"to": "cy"})))
    assert [event.steps for event in commands.take_mended_code(run.state, mended, again=True)] == [mended]
    assert not run.resume(again=True).children.calls[-1].fresh


def test_a_waiting_parent_is_superseded_and_is_worth_resuming_until_then(bench):
    run = parent(bench).resume()
    assert commands.is_worth_resuming(run.state, "limits")
    assert run.record(commands.supersede(run.state, "r9")).state.is_superseded
    assert not commands.is_worth_resuming(run.state, "limits")


@pytest.mark.parametrize(("second", "warnings"), [(TWO, 0), (TWO[:1], 1)])
def test_a_revised_draft_does_not_repeat_children_that_write(bench, second, warnings):
    bench.replies = [{"items": TWO}, "Hi", "Hi", {"items": second}]
    run = parent(bench, None, [ai(), act(send)], [LISTS], [gate()], over="ai_output.items").resume().adjust("Fewer")
    assert (len(run.children.calls), len(bench.written)) == (1, 2)
    assert len(run.events(Kept)[-1].warnings) == warnings


@pytest.mark.parametrize(("second", "passes"), [(TWO, 1), (TWO[:1], 2)])
def test_children_that_do_not_write_follow_a_revised_draft(bench, second, passes):
    bench.replies = [{"items": TWO}, "Hi", "Hi", {"items": second}]
    run = parent(bench, None, [ai()], [LISTS], [gate()], over="ai_output.items").resume().adjust("Fewer")
    assert (len(run.children.calls), len(run.state.data["all"])) == (passes, len(second))


def test_a_fork_after_the_step_starts_no_child(bench):
    run = parent(bench, child=[agent_step(agent())], after=[gate()]).resume()
    fork = run.fork("review").resume()
    assert (fork.state.pending.step, fork.state.data["all"]) == ("review", run.state.data["all"])
    assert (fork.state.tokens, len(bench.model_calls)) == (0, 2)


@pytest.mark.parametrize(
    ("limit", "spent", "reserved", "may_pass"),
    [
        ({}, Amount(999, 9), Amount(0, 0), None),
        ({"run_tokens": 300}, Amount(100, 0), Amount(100, 0), None),
        ({"run_tokens": 300}, Amount(100, 0), Amount(101, 0), True),
        ({"run_tokens": 300}, Amount(201, 0), Amount(0, 0), False),
        ({"run_cost": 2.0}, Amount(0, 1.5), Amount(0, 0), False),
    ],
)
def test_a_child_s_call_must_fit_what_its_family_has_left(limit, spent, reserved, may_pass):
    refusal = budgets.for_family(Reservation(100, 1.0, **limit), spent, reserved)
    assert (refusal and refusal.may_pass) is may_pass


@pytest.mark.parametrize(("asks", "status"), [([100, 50, 50], "completed"), ([100, 100], "failed")])
def test_a_call_that_siblings_have_outspent_is_planned_again(bench, asks, status):
    run, announce, wanted = bench.start(ai()), bench.announce, iter(asks)
    begin, outspent = run.store.begin, Failure(Fault("spent", "budget"))
    bench.announce = lambda *args: replace(announce(*args), reservation=Reservation(next(wanted), 0.0))
    run.store.begin = lambda event: outspent if event.reservation.tokens > 50 else begin(event)
    assert (run.resume().status, len(run.events(Failed))) == (status, status == "failed")


def test_an_items_key_may_have_several_names_and_name_its_parents_values(bench):
    step = each_step(gate(), key=["@root.order", "line"])
    run = bench.start(step, data={"order": "A", "items": [{"line": 1, "order": "Z"}, {"line": 2}]})
    run.children = Children(bench, [gate()])
    assert list(run.resume().children.runs) == ["A,1", "A,2"]
    assert lookup(each.with_parent({"order": "Z"}, run.state.data), "@root.order") == "A"


@pytest.mark.parametrize(
    ("other", "cause", "word"),
    [("Hi", "held", "1 of 2 items held"), (Failure(Fault("down")), "error", "2 of 2 items failed")],
)
def test_a_held_item_holds_the_step_unless_another_has_failed(bench, other, cause, word):
    bench.replies, run = [other], parent(bench, child=[ai()], key="to")
    run.children.refused["bo"] = Fault("to has changed", "held")
    assert (run.resume().state.failure.fault.cause, word in run.error) == (cause, True)
    assert [child.status for child in run.state.spawned.children] == [None, "held"]


def test_an_erased_item_counts_as_it_had_ended(bench):
    run = parent(bench, child=[ai()], key="to")
    run.children.erased["bo"] = "skipped"
    assert run.resume().state.data["all"][1] == {"status": "skipped", "data": {"to": "bo"}}
    assert (each.latest(run.state).children[1].status, len(bench.model_calls)) == ("skipped", 1)


@pytest.mark.parametrize("redo", [False, True])
def test_a_parent_passes_redo_on_to_its_items(bench, redo):
    run = bench.start(each_step(ai()), data={"items": TWO}, redo=redo)
    run.children = Children(bench, [ai()])
    assert [(call.redo, call.fresh) for call in run.resume().children.calls] == [(redo, False)]
