"""Which run a row gets, by what its record has done: the table in `safety/rows.py`."""

from dataclasses import replace
from functools import partial

import pytest
from support.engine import RAISES, Dies, act, ai, gate, outlines, pipeline, send

from notebook_agent import File, action
from notebook_agent.base.faults import Fault
from notebook_agent.definitions.parts import Change
from notebook_agent.engine import commands, history
from notebook_agent.engine.event_fields import Reservation
from notebook_agent.engine.events import ModelCallBegan
from notebook_agent.engine.requests import Failure
from notebook_agent.engine.safety import rows

MAIL, REWORDED = (ai(), gate(), act(send)), (ai(prompt="Greet {{to}}"), gate(), act(send))
BO = {"id": "7", "to": "bo", "exported": "Monday"}
UNUSED, USED = BO | {"exported": "Tuesday", "added": 1}, BO | {"to": "al"}
VARIANT, TRIAL = (Change(model="small"),), (Change(trial="t"),)
DOWN = Failure(Fault("overloaded"))


@action(effect="read")
def look_up(to):
    return {}


@action
def post(to):
    return {}


@pytest.fixture(autouse=True)
def _patience(bench):
    bench.patience = 60


def run(bench, steps=MAIL, data=BO, **fields):
    return bench.run(*steps, key="k", data=data, **fields)


def earlier_runs(bench):
    """As the store lists them."""

    def listed(run):
        fingerprint = rows.fingerprint_of(run.state)
        return rows.EarlierRun(run.id, run.status, fingerprint, run.is_driven, partial(getattr, run, "state"))

    return [listed(run) for run in reversed(bench.runs) if not run.is_erased and run.state.start.name in bench.names]


def candidate(bench, data=BO, steps=MAIL, **options):
    defined, outlined = replace(pipeline(*steps), name=bench.names[0], was=bench.names[1:]), outlines(*steps)
    targets = history.targets(bench.names, outlined, bench.other_writes)
    return rows.Candidate(data, defined, outlined, targets=targets, key_columns=["id"], **options)


def choice(bench, *row, **options):
    """In a few words."""
    match rows.for_row(candidate(bench, *row, **options), earlier_runs(bench), bench.record("k"), bench.now):
        case rows.Keep(kept, is_finished):
            return f"{'finished' if is_finished else 'keep'} {kept.id}"
        case rows.Erased(ending):
            return f"erased {ending}"
        case rows.Held(why):
            assert why.cause in ("held", "blocked")
            return f"held: {why.text()}"
    return "start"


def queued(bench, **fields):
    began = ModelCallBegan(step="draft", reservation=Reservation(1, 0.0), deferred=True)
    return bench.start(*MAIL, key="k", data=BO, **fields).record([began])


def with_trouble(bench, trouble):
    bench.troubles = [trouble]
    return run(bench).approve()


def failed(bench):
    bench.replies = [DOWN]
    return run(bench)


def overdue(bench):
    run(bench)
    bench.now += 61


@pytest.mark.parametrize(
    ("past", "unchanged", "reworded", "changed", "redone"),
    [
        pytest.param(lambda bench: None, "start", "start", "start", "start", id="new"),
        pytest.param(lambda bench: run(bench).approve(), "finished r1", "finished r1", "held", "start", id="wrote"),
        pytest.param(lambda bench: run(bench).skip(), "finished r1", "finished r1", "start", "start", id="skipped"),
        pytest.param(run, "keep r1", "start", "start", "keep r1", id="waits"),
        pytest.param(lambda bench: run(bench).expire(), "start", "start", "start", "start", id="expired"),
        pytest.param(overdue, "start", "start", "start", "start", id="overdue"),
        pytest.param(failed, "keep r1", "start", "start", "start", id="failed"),
        pytest.param(queued, "keep r1", "keep r1", "start", "keep r1", id="queued"),
        pytest.param(partial(with_trouble, trouble=RAISES), "keep r1", "keep r1", "held", "start", id="raised"),
        pytest.param(partial(with_trouble, trouble=Dies), *["keep r1"] * 4, id="in doubt"),
        pytest.param(lambda b: run(b).approve().erase(), *["erased completed"] * 2, "held", "start", id="erased write"),
        pytest.param(lambda b: run(b).skip().erase(), *["erased skipped"] * 2, "start", "start", id="erased skip"),
        pytest.param(lambda bench: run(bench).expire().erase(), *["start"] * 4, id="erased expiry"),
    ],
)
def test_a_row_gets_what_the_table_says(bench, past, unchanged, reworded, changed, redone):
    past(bench)
    assert choice(bench) == choice(bench, UNUSED) == unchanged
    assert choice(bench, BO, REWORDED) == reworded
    assert choice(bench, USED).partition(":")[0] == changed
    assert choice(bench, redo=True) == redone


def test_a_held_row_names_its_columns_and_the_cure(bench):
    steps = [ai(prompt="{{exported}}"), act(send)]
    run(bench, steps)
    assert choice(bench, UNUSED | {"to": "al"}, steps) == (
        "held: exported, to have changed since this key wrote, in run r1. If this is new work, give it a new key. "
        "If not, leave it out. To run it again and repeat no write, add --redo (redo=True)"
    )


def test_a_retyped_value_is_no_change(bench):
    run(bench, data=BO | {"to": 12.5, "id": 7}).approve()
    assert choice(bench, BO | {"to": "12.50"}) == "finished r1"


@pytest.mark.parametrize(("stored", "now"), [("7", "007"), ("2026.1", "2026.10"), ("1,5", "1,05")])
def test_a_key_that_only_looks_like_the_stored_one_is_held_and_not_taken_as_done(bench, stored, now):
    run(bench, data=BO | {"id": stored}).approve()
    assert choice(bench, BO | {"id": now}).startswith("held: id has changed")


def test_a_request_from_before_the_key_had_its_column_is_kept(bench):
    run(bench, data={"to": "bo"})
    assert choice(bench) == "keep r1"


def test_a_used_column_that_has_appeared_supersedes_a_request_and_holds_no_finished_row(bench):
    steps = ai(prompt="Hi {{#cc}}{{cc}}{{/cc}}"), gate(), act(send)
    waiting = run(bench, steps)
    assert choice(bench, BO | {"cc": "al"}, steps) == "start"
    waiting.approve()
    assert choice(bench, BO | {"cc": "al"}, steps) == "finished r1"


@pytest.mark.parametrize(("prompt", "chosen"), [("{{doc.name}}", "start"), ("{{doc.text}}", "keep r1")])
def test_a_files_name_counts_only_where_it_is_used(bench, prompt, chosen):
    steps = ai(prompt=prompt), gate()
    run(bench, steps, {"doc": File(b"Hi", name="a.txt")})
    assert choice(bench, {"doc": File(b"Hi", name="b.txt")}, steps) == chosen


def test_an_approval_with_no_write_is_kept(bench):
    run(bench, [ai(), gate()]).approve()
    assert [choice(bench, data, REWORDED[:2]) for data in (BO, USED)] == ["finished r1", "start"]


def test_fresh_replaces_a_request_but_no_paid_call(bench):
    run(bench)
    assert choice(bench, redo=True, fresh=True) == "start"
    queued(bench)
    assert choice(bench, redo=True, fresh=True) == "keep r2"


def test_variants_are_queued_side_by_side(bench):
    queued(bench), queued(bench, variant=VARIANT)
    assert [choice(bench, variant=variant) for variant in ((), VARIANT)] == ["keep r1", "keep r2"]


def test_a_write_counts_whatever_runs_have_followed_it(bench):
    run(bench).approve(), run(bench, data=USED).expire()
    assert (choice(bench), choice(bench, USED)[:20]) == ("finished r1", "held: to has changed")


def test_only_the_latest_decision_is_kept(bench):
    run(bench).skip().erase(), run(bench, data=USED).skip()
    assert (choice(bench), choice(bench, USED)) == ("start", "finished r2")


def test_a_run_that_has_written_is_started_over_only_for_a_change_ahead_of_it(bench):
    rest = act(post), gate(), act(send)
    run(bench, [ai(), *rest])
    assert choice(bench, BO, [REWORDED[0], *rest]) == "keep r1"
    assert choice(bench, BO, [ai(), *rest, ai("more")]) == "start"


@pytest.mark.parametrize(
    ("first", "writes", "chosen"),
    [
        (ai(), [act(post, when="false")], "keep r1"),
        (act(look_up), [], "keep r1"),
        (act(look_up), [act(post, when="false")], "start"),
    ],
)
def test_a_run_that_neither_wrote_nor_asked_stands_unless_a_read_could_now_lead_to_a_write(
    bench, first, writes, chosen
):
    run(bench, [first, *writes])
    assert choice(bench, BO, [first, *writes]) == chosen
    assert choice(bench, UNUSED, [first, *writes]) == "start"


def test_a_value_that_changes_back_supersedes_the_request_about_the_other(bench):
    steps = ai(), gate(when='to == "al"')
    run(bench, steps)
    assert run(bench, steps, USED).status == "waiting"
    assert choice(bench, BO, steps) == "start"


def test_an_experiment_replaces_no_request_without_redo(bench):
    run(bench)
    experiment = partial(choice, bench, BO, REWORDED, variant=VARIANT, is_experiment=True)
    assert experiment().startswith("held: this key waits in run r1, under other definitions. To try yours beside it")
    assert experiment(redo=True) == "start"
    bench.now += 61
    assert experiment() == "start"


def test_another_persons_definitions_replace_no_request_without_redo(bench):
    run(bench, by="ana")
    assert "under the definitions that ana had" in choice(bench, BO, REWORDED, by="cy")
    assert choice(bench, BO, REWORDED, by="cy", redo=True) == choice(bench, BO, REWORDED, by="ana") == "start"
    assert (choice(bench, by="cy"), choice(bench, USED, by="cy")) == ("keep r1", "start")


@pytest.mark.parametrize("reply", ["Hello", DOWN])
@pytest.mark.parametrize(("reach", "chosen"), [("", "keep r1"), ("digest", "start")])
def test_a_trial_is_run_again_only_if_it_has_code(bench, reply, reach, chosen):
    bench.replies = [reply]
    run(bench, [ai()], variant=TRIAL)
    row = candidate(bench, BO, [ai()], variant=TRIAL)
    row = replace(row, steps=[replace(step, reach=reach) for step in row.steps])
    assert isinstance(rows.for_row(row, earlier_runs(bench), (), bench.now), rows.Start) is (chosen == "start")


def test_a_renamed_pipeline_spends_nothing_on_a_row_until_it_has_was(bench):
    run(bench).approve()
    bench.names = ("post",)
    assert "give the pipeline `was: [mail]`" in choice(bench)
    bench.other_writes = ("mail/send",)
    assert choice(bench) == "start"
    bench.names, bench.other_writes = ("post", "mail"), ()
    assert choice(bench) == "finished r1"


def test_a_gone_step_holds_a_row_only_until_its_successor_has_written(bench):
    steps = act(post, "new"), gate()
    run(bench, [act(post), gate()]).expire()
    assert "give the step `was: [post]`" in choice(bench, BO, steps)
    run(bench, steps).resume(again=True).expire()
    assert choice(bench, BO, steps) == "start"


def test_run_finds_its_latest_run_with_the_very_same_data_and_definitions(bench):
    for data in (BO, BO, USED, UNUSED):
        run(bench, data=data)
    run(bench, REWORDED), run(bench, [ai(), gate(), act(send, once="{{to}}")])
    assert rows.for_run(candidate(bench), earlier_runs(bench)).id == "r2"


def test_neither_a_superseded_run_nor_a_fork_stands_for_a_row(bench):
    waiting = run(bench)
    waiting.fork("review")
    waiting.record(commands.supersede(waiting.state, "r3"))
    assert (rows.for_run(candidate(bench), earlier_runs(bench)), choice(bench)) == (None, "start")


def test_a_new_run_supersedes_the_runs_that_wait_or_may_come_to_whatever_their_input(bench):
    run(bench), run(bench, data=USED), run(bench).skip(), queued(bench)
    bench.start(*MAIL, key="k", data=USED).is_driven = True
    assert [each.id for each in rows.to_supersede(earlier_runs(bench), ())] == ["r5", "r4", "r2", "r1"]
