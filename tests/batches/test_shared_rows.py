"""Maps that meet on one store pass over each other's rows, and each ends with the whole result."""

import json
import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from support.folder import Folder
from support.killing import PROCESSES
from support.model_server import prompt_of, says
from support.post_room import PostRoom
from support.racers import map_in_checkout

TABLE = pd.DataFrame({"id": range(24), "amount": 1})
PATIENCE = 60


def start_maps(tmp_path, server, names, key):
    barrier, processes = PROCESSES.Barrier(len(names)), []
    for name in names:
        PostRoom(Folder(tmp_path / name), ModelOnly()).config("modules:", f"store: {tmp_path / 'store'}\nmodules:")
        given = tmp_path / name, server.environment(), barrier, TABLE, key
        processes.append(PROCESSES.Process(target=map_in_checkout, args=given, daemon=True))
        processes[-1].start()
    return processes, barrier


class ModelOnly:
    """Takes the post room's drafts, so that the real server keeps the test's."""


def result_of(process, path):
    process.join(PATIENCE)
    assert process.exitcode == 0
    return json.loads((path / "result.json").read_text())


@pytest.mark.parametrize(("key", "status"), [("id", "waiting"), (None, "completed")])
def test_three_checkouts_share_the_rows_and_each_gets_them_all(tmp_path, server, key, status):
    server.otherwise = lambda request: says({"reply": prompt_of(request)})._replace(delay=0.1)
    names = ["ann", "bo", "cy"]
    processes, _barrier = start_maps(tmp_path, server, names, key)
    first, *others = (result_of(process, tmp_path / name) for process, name in zip(processes, names, strict=True))
    assert [row[:2] for row in first] == [[status, f"Answer {n}"] for n in TABLE["id"]]
    assert others == [first, first]
    assert len(server.requests) == len(TABLE)


class Stall:
    """The model keeps its first answer to row 0 back, and notes when it has been asked about every row."""

    def __init__(self, server, answer=None):
        self.has_begun, self.has_all, self.may_end = threading.Event(), threading.Event(), threading.Event()
        self._server, self._answer = server, answer
        server.otherwise = self._reply

    def asked(self):
        return Counter(map(prompt_of, self._server.requests))

    def _reply(self, request):
        if len(self.asked()) == len(TABLE):
            self.has_all.set()
        if prompt_of(request) == "Answer 0" and not self.has_begun.is_set():
            self.has_begun.set()
            self.may_end.wait(PATIENCE)
            return self._answer or says({"reply": "Late."})
        return says({"reply": "Sorry."})


def map_beside_a_stalled_row(room, stall):
    with ThreadPoolExecutor() as pool:
        first = pool.submit(room.map, TABLE.head(1).to_dict("records"))
        assert stall.has_begun.wait(PATIENCE)
        second = pool.submit(room.map, TABLE.to_dict("records"), concurrency=1)
        assert stall.has_all.wait(PATIENCE) and not second.done()
        stall.may_end.set()
        return first.result(), second.result()


def test_a_map_does_the_other_rows_and_then_waits_for_a_busy_one_that_it_does_not_pay_for(room, server):
    _, second = map_beside_a_stalled_row(room, stall := Stall(server))
    assert second.frame["ai_output.reply"].tolist() == ["Late."] + ["Sorry."] * 23
    assert set(second.frame["status"]) == {"waiting"} and set(stall.asked().values()) == {1}
    assert "1 reply reused" in repr(second)
    assert second.frame["output_tokens"].tolist() == [0] + [10] * 23


def test_a_paid_reply_that_was_no_use_to_one_map_is_not_bought_again_by_the_one_that_waited(room, server):
    _, second = map_beside_a_stalled_row(room, stall := Stall(server, says('{"reply": "Cut', stop="max_tokens")))
    assert second.frame["status"].tolist() == ["failed"] + ["waiting"] * 23
    assert stall.asked()["Answer 0"] == 1


def test_a_map_takes_over_the_row_of_a_process_that_is_killed(tmp_path, server):
    stall = Stall(server)
    (victim,), _barrier = start_maps(tmp_path, server, ["ann"], "id")
    assert stall.has_begun.wait(PATIENCE) and stall.has_all.wait(PATIENCE)
    (heir,), _barrier = start_maps(tmp_path, server, ["bo"], "id")
    heir.join(1)
    assert heir.is_alive()
    victim.kill()
    assert {(status, draft) for status, draft, _ in result_of(heir, tmp_path / "bo")} == {("waiting", "Sorry.")}
    assert stall.asked()["Answer 0"] == 2
    stall.may_end.set()


def test_a_write_that_is_under_way_elsewhere_is_waited_for_and_not_called_in_doubt(room):
    room.code("    note(id,", "    wait(id)\n    note(id,")
    room.add_code("def wait(id):\n    if id == 0:\n        Path(__file__).with_name('line').read_text()")
    room.config("      - {name: review, type: approval}\n", "")
    os.mkfifo(line := room.folder.path / "line")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(room.map, TABLE.head(1).to_dict("records"))
        with line.open("w"):  # It opens once the write has begun, and the write ends once it is closed.
            second = pool.submit(room.map, TABLE.head(3).to_dict("records"), concurrency=1)
            with pytest.raises(TimeoutError):
                second.result(1)
    assert set(first.result().frame["status"]) == set(second.result().frame["status"]) == {"completed"}
    assert sorted(sent[0] for sent in room.sent) == [0, 1, 2]
