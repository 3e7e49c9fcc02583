"""What counts as an output that a person has confirmed, and that a label has no consequences."""

import pytest
from support.engine import ANA, act, ai, gate, send

from notebook_agent.engine import labels
from notebook_agent.engine.event_fields import Draft, Meter
from notebook_agent.engine.events import Rewound
from notebook_agent.engine.requests import Choice
from notebook_agent.errors import DecisionError


def label(run, correction=None, seen="Hello"):
    return run.record(labels.label(run.state, Draft("draft", seen), correction, " Why ", ANA))


def confirmed(run):
    return labels.confirmed_output(run.state)


def test_the_latest_label_counts_and_nothing_follows_from_it(bench):
    run = bench.run(ai(), act(send))
    assert [confirmed(run), confirmed(label(run, "Hi")), confirmed(label(run))] == [None, "Hi", "Hello"]
    label(run, "Bye").resume()
    assert (run.status, run.state.data["ai_output"], run.state.label.note) == ("completed", "Hello", "Why")
    assert (len(bench.model_calls), len(bench.written)) == (1, 1)


def test_a_label_is_only_of_the_output_that_was_seen(bench):
    run = label(bench.run(ai()), "Hi")
    bench.replies = ["Other"]
    assert confirmed(run.record([Rewound(keep=0)]).resume()) is None
    with pytest.raises(DecisionError, match="has changed since it was shown"):
        label(run)


def test_a_correction_that_does_not_fit_is_refused(bench):
    with pytest.raises(DecisionError, match="must be text"):
        label(bench.run(ai()), 3)


def test_an_approval_confirms_the_output_with_its_edit(bench):
    runs = [bench.run(ai(), gate()) for _ in range(4)]
    runs[0].approve(), runs[1].approve("Hi"), runs[2].skip()
    assert list(map(confirmed, runs)) == ["Hello", "Hi", None, None]
    assert not any(labels.can_label(run.state) for run in runs)


def test_an_approval_confirms_nothing_that_it_did_not_show_or_that_was_then_skipped(bench):
    assert confirmed(bench.run(gate(), ai()).approve()) is None
    assert confirmed(bench.run(ai(), gate(), gate("second")).approve().skip()) is None
    bench.replies = ["First", "Second"]
    assert confirmed(bench.run(ai(), gate(), ai("later")).approve()) is None


def test_a_fixture_confirms_nothing(bench):
    bench.answers["review"] = Choice("approve", Meter("fixture"))
    run = bench.run(ai(), gate())
    assert (run.status, confirmed(run)) == ("completed", None)


def test_a_run_gives_its_record_the_last_word_of_a_person(bench):
    run = bench.run(ai())
    assert (labels.last_word(run.state), labels.of_run(run.state)) == (None, None)
    label(run, "Hi")
    assert labels.last_word(run.state) == len(run.state.events) - 1
    bench.replies = ["Other"]
    kept = labels.of_run(run.record([Rewound(keep=0)]).resume().state)
    assert (kept.value, kept.original, kept.note) == ("Hi", "Hello", "Why")


def test_an_approval_is_withdrawn_by_a_skip_and_not_by_a_step_back(bench):
    skipped, stepped = (bench.run(ai(), gate(), gate("second")).approve("Hi") for _ in range(2))
    assert labels.of_run(skipped.state).value == "Hi"
    assert labels.is_withdrawn(skipped.skip().state)
    assert not labels.is_withdrawn(stepped.record([Rewound(keep=0)]).state)
