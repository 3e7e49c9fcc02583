"""What an ai step with examples sends, and what its run keeps."""

import pytest
from support.engine import ai

from notebook_agent.definitions.examples import Example, Examples, ExampleSource
from notebook_agent.engine.events import Replied
from notebook_agent.errors import Place


@pytest.mark.parametrize(("live", "kept"), [(True, "[examples]\nbo"), (False, "al, bo")])
def test_examples_are_sent_and_only_an_offline_run_keeps_them(bench, live, kept):
    source = ExampleSource(Place("skill.yaml"), "examples.csv", None, ())
    examples = Examples(source, [Example({"to": "al"}), Example({"to": "bo"})], None)
    keys, _ = ai(prompt="{{#examples}}{{to}}, {{/examples}}{{to}}")
    run = bench.run((keys, {"examples": examples}), live=live)
    assert bench.model_calls[0].messages == [{"role": "user", "content": "al, bo"}]
    assert run.events(Replied)[0].input == kept
