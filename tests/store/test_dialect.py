"""What SQLite and PostgreSQL would do differently, they do alike."""

import hashlib

import pytest
from support.post_room import ROW

from notebook_agent.store import noticed, reviewers, staged
from notebook_agent.store.word_search import WordSearch

LONG = "".join(hashlib.sha256(bytes([n])).hexdigest() for n in range(200))  # It does not compress.


def test_odd_keys_stay_whole_and_apart_and_are_sent_to_once(room):
    keys = ["a\0b", "a\1\1b", "a\1b", "ab", "a\\x", "100%s ?", "a :now'", "山田😀", f"{LONG}a", f"{LONG}b"]
    rows = [{"id": key, "amount": 1} for key in keys]
    project = room.folder.load()
    for run in room.map(rows, concurrency=1).frame["run_id"]:
        project.open(run).approve()
    assert set(room.map(rows).frame["status"]) == {"completed"}
    assert sorted(sent[0] for sent in room.sent) == sorted(keys)
    assert room.folder.database().read("SELECT record_key FROM runs ORDER BY rowid") == [(key,) for key in keys]
    assert len(project.forget(key="a\0b", yes=True).runs) == 1
    assert (set(room.map(rows).frame["status"]), len(room.sent)) == ({"completed"}, len(keys))


def test_a_reviewers_name_is_one_in_any_case_of_ascii(room):
    database = room.folder.database()
    tokens = [reviewers.add(database, name) for name in ("ann", "Bob", "ANN", "Émile", "émile", "al")]
    assert [each.name for each in reviewers.listed(database)] == ["al", "ANN", "Bob", "Émile", "émile"]
    assert [reviewers.owner(database, token.encode()) for token in tokens[:3]] == [None, "Bob", "ANN"]
    assert [reviewers.remove(database, name) for name in ("bOB", "bob", "Émile")] == [True, False, True]
    assert [each.name for each in reviewers.listed(database)] == ["al", "ANN", "émile"]


@pytest.mark.parametrize("padding", ["", " and so on" * 100], ids=["short", "long"])
def test_words_are_found_in_any_case_and_with_any_sign(room, padding):
    run = room.run(ROW | {"text": f'Zoë said "50%" of C:\\temp\\ is a_b \0 \ud83d{padding}'})
    room.run(key="other")
    for words in ("ZOË SAID", '"50%"', "c:\\temp\\", "a_b", "\0"):
        search = WordSearch(room.folder.database(), words)
        assert set(filter(search.matches, search.candidates())) == {run.id}, words


def test_a_second_entry_replaces_a_staged_one_and_a_notice_is_noted_once(room):
    run, database = room.run().id, room.folder.database()
    for text in ("first", "second"):
        staged.write(database, {run: {"text": text}}, "me\0")
    assert staged.read(database, [run], "me\0") == staged.read(database, [run], None) == {run: {"text": "second"}}
    for _ in range(2):
        noticed.note_sent(database, {run: "asked"})
    assert [noticed.unsent(database, {run: notice}) for notice in ("asked", "other")] == [{}, {run: "other"}]


def test_times_and_large_numbers_come_back_exactly(room):
    database, row = room.folder.database(), ("2026-01-01", 2**40, 1798704000.1234567)
    database.write(lambda transaction: transaction.execute("INSERT INTO days VALUES (?, ?, ?)", row))
    assert database.read("SELECT * FROM days") == [row]
    assert repr(database.read("SELECT sum(tokens), total(tokens) FROM days")) == repr([(2**40, float(2**40))])
