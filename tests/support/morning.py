"""The post room, with a `morning` pipeline that runs `mail` for each of its `emails` and then sends a digest."""

from support.model_server import prompt_of, says
from support.post_room import PostRoom

EACH = "      - {name: replies, type: each, over: emails, pipeline: mail, key: id}\n"
MORNING = f"""\
  - name: morning
    steps:
{EACH}      - {{name: digest, type: deterministic, action: digest}}
  - name: week
    steps:
      - {{name: mornings, type: each, over: days, pipeline: morning, key: day}}
"""
DIGEST = """\
@na.action
def digest(replies):
    note("digest", [reply["status"] for reply in replies])
"""


class Inbox(PostRoom):
    def __init__(self, folder, server):
        super().__init__(folder, server)
        folder.write("config.yaml", folder.read("config.yaml") + MORNING)
        self.add_code(DIGEST)

    @staticmethod
    def emails(ids):
        return [{"id": name, "amount": 1} for name in ids]

    def morning(self, ids="AB", key="today"):
        return self.run({"emails": self.emails(ids)}, key, "morning")

    def days(self, *ids):
        return [{"day": n, "emails": self.emails(each)} for n, each in enumerate(ids)]

    def setting(self, line):
        self.config("modules:", f"{line}\nmodules:")

    def answers(self, **answers):
        """For the ids that are named. The others get a draft."""
        self.server.otherwise = lambda request: answers.get(prompt_of(request)[-1], says({"reply": "Sorry."}))

    @property
    def mailed(self):
        """The ids, sorted, since children send side by side."""
        return "".join(sorted(sent[0] for sent in self.sent if sent[0] != "digest"))

    @property
    def digests(self):
        return [sent[1] for sent in self.sent if sent[0] == "digest"]


def decide(run, *words):
    children = run.children
    return children.decide(children.pending.assign(decision=list(words)))


def statuses(run):
    return run.children.frame["status"].tolist()
