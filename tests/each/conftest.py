import pytest

MORNING = """\
  - name: morning
    steps:
      - {name: replies, type: each, over: emails, pipeline: mail, key: id}
      - {name: digest, type: deterministic, action: digest}
"""
DIGEST = """\
@na.action
def digest(replies):
    note("digest", [reply["status"] for reply in replies])
"""


@pytest.fixture
def inbox(room):
    """The post room, with a `morning` pipeline that runs `mail` for each of its `emails` and then sends a digest."""
    room.folder.write("config.yaml", room.folder.read("config.yaml") + MORNING)
    room.add_code(DIGEST)

    def emails(ids):
        return [{"id": name, "amount": 1} for name in ids]

    room.emails = emails
    room.morning = lambda ids="AB", key="today": room.run({"emails": emails(ids)}, key, "morning")
    return room
