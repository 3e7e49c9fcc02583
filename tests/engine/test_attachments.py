"""Where the files of run data go in a message."""

import base64

from support.documents import image
from support.engine import act, ai, gate

from notebook_agent import File, action
from notebook_agent.base.values import as_text
from notebook_agent.definitions.expressions.template import Template
from notebook_agent.engine import attachments
from notebook_agent.engine.events import Replied

A, B = File(b"Tea", name="a.txt"), File(b"Cake", name="b.txt")


def shape(source, **data):
    blocks = attachments.blocks(Template(source).fill(data).parts)
    return blocks and [block.get("text") or block["file"] for block in blocks]


def test_a_file_stands_at_its_place_with_no_blank_text_around_it():
    assert shape("Read {{a}}\n{{b}} now", a=A, b=B) == ["Read ", A, B, " now"]
    assert shape("{{#docs}}{{name}}, {{pages}}:{{.}}{{/docs}}", docs=[A, B]) == ["a.txt, 1:", A, "b.txt, 1:", B]


def test_the_files_of_a_record_follow_its_text():
    assert shape("{{mail}}!", mail={"attached": [A]}) == [f'{{"attached": ["{as_text(A)}"]}}', A, "!"]


def test_text_that_looks_like_a_file_stays_text():
    assert shape("{{label}} {{a.name}} {{a.text}}", label=as_text(A), a=A) is None


def test_a_system_prompt_takes_no_file(bench):
    assert 'system prompt holds the file "a.txt"' in bench.run(ai(system="By {{to}}"), data={"to": A}).error


def test_the_text_of_a_scan_is_not_sent_as_nothing(bench):
    run = bench.run(ai(prompt="Read {{doc.text}}"), data={"doc": File(image(), name="scan.png")})
    assert '"scan.png" has no text layer' in run.error


def test_a_file_that_was_encoded_by_hand_gets_a_warning(bench):
    run = bench.run(ai(), data={"to": base64.b64encode(image()).decode()})
    assert "na.File" in run.events(Replied)[0].warnings[0]


def test_a_request_is_bound_to_the_content_of_what_it_attaches(bench):
    @action
    def post(doc):
        return {}

    docs = (A, File(b"Tea", name="copy.txt"), File(b"Gin", name="a.txt"))
    first, renamed, other = (bench.run(gate(), act(post), data={"doc": doc}).state.pending.hash for doc in docs)
    assert first == renamed != other
