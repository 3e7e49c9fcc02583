"""Which runs are one job, and which of their writes are one write."""

import pytest
from support.engine import act, ai, gate, outlines, send

from notebook_agent.engine import commands, jobs
from notebook_agent.engine.event_fields import Target, WriteStep

MAIL = ai(), gate(), act(send)
BO = {"to": "bo"}


def runs_of(bench):
    return [jobs.OtherRun(run.state) for run in bench.runs]


def target(step, **among):
    return Target(step, among[step], among=tuple(WriteStep(*each) for each in among.items()))


def test_a_key_reopens_its_latest_run_with_the_same_data_and_definitions(bench):
    for data in (BO, BO, {"to": "al"}, BO | {"added": 1}):
        bench.run(*MAIL, key="k", data=data)
    bench.run(ai(prompt="Reworded"), gate(), act(send), key="k")
    assert jobs.to_reopen(runs_of(bench), "k", BO, outlines(*MAIL)).id == "r2"


def test_a_key_reopens_neither_a_superseded_run_nor_a_fork(bench):
    run = bench.run(*MAIL, key="k")
    run.fork("review")
    run.record(commands.supersede(run.state, "r3"))
    assert jobs.to_reopen(runs_of(bench), "k", BO, outlines(*MAIL)) is None


def test_a_new_run_supersedes_only_the_waiting_runs_of_its_job(bench):
    bench.run(*MAIL, key="k", data=BO | {"amount": "12.50"})
    bench.run(*MAIL, key="k", data=BO | {"amount": 13})
    bench.run(*MAIL, key="k").skip()
    assert [run.id for run in jobs.to_supersede(runs_of(bench), BO | {"amount": 12.5, "added": 1})] == ["r1"]


def test_a_rows_content_key_does_not_depend_on_its_column_types():
    assert jobs.content_key({"n": 7}) == jobs.content_key({"n": 7.0}) != jobs.content_key({"n": 8})


def test_a_fork_shares_only_a_key_that_somebody_gave():
    made_up = jobs.content_key(BO)[: jobs.CONTENT_KEY_CHARS]
    assert jobs.key_for_fork("k", None, BO) == jobs.key_for_fork("k", "k", BO) == "k"
    assert jobs.key_for_fork(made_up, made_up, BO) is None


@pytest.mark.parametrize(
    ("earlier", "now"),
    [
        (target("a", a="pay"), target("b", b="pay")),
        (target("a", a="pay"), target("a", a="wire")),
        (target("b", a="pay", b="pay"), target("d", c="pay", d="pay")),
        (target("a", a="pay", b="pay"), target("a", b="pay", a="pay")),
        (target("a", a="pay", b="pay"), target("b", b="pay", a="pay")),
        (target("a", a="pay"), target("c", b="pay", c="pay")),
        (Target("a", "pay"), target("b", b="pay")),
        (Target("a", "pay", is_tool=True), Target("b", "pay", is_tool=True)),
    ],
    ids=["step", "action", "both steps", "swap by name", "swap by place", "split", "no definitions", "agent step"],
)
def test_a_write_is_recognised_through_a_rename(earlier, now):
    assert jobs.is_same_write(earlier, now)


@pytest.mark.parametrize(
    ("earlier", "now"),
    [
        (target("a", a="pay"), target("b", b="wire")),
        (target("a", a="pay", b="pay"), target("b", a="pay", b="pay")),
        (target("a", a="pay"), target("b", a="pay", b="pay")),
        (target("a", a="pay"), target("a", a="wire", b="pay")),
        (Target("a", "pay"), Target("a", "pay", is_tool=True)),
        (Target("a", "pay", is_tool=True), Target("a", "wire", is_tool=True)),
    ],
    ids=["nothing shared", "second step", "added step", "name reused", "action and tool", "two tools"],
)
def test_different_writes_are_told_apart(earlier, now):
    assert not jobs.is_same_write(earlier, now)
