"""A project whose pipelines run a pipeline, a skill and an agent for each item, and each other."""

from support.model_server import says

CONFIG = """\
modules: [actions]
pipelines:
  - name: mail
    steps:
      - {name: draft, type: ai, skill: draft}
      - {name: size, type: deterministic, action: size}
      - {name: review, type: approval}
      - {name: send, type: deterministic, action: send, once: "{{id}}"}
  - name: morning
    steps:
      - {name: replies, type: each, over: emails, pipeline: mail, key: id, vars: {tone: warm}}
      - {name: tally, type: deterministic, action: tally}
"""
WEEK = "  - {name: week, steps: [{name: days, type: each, over: mornings, pipeline: morning, key: day}]}\n"
SORT = "  - {name: sort, steps: [{name: drafts, type: each, over: emails, skill: draft, vars: {tone: dry}}]}\n"
ASK = '  - {name: ask, steps: [{name: answers, type: each, over: emails, agent: desk, prompt: "Help {{sender}}"}]}\n'
SKILL = """\
name: draft
prompt: "Answer {{sender}} in a {{tone}} tone"
output_schema: {reply: {type: string}}
"""
ACTIONS = """\
import notebook_agent as na

@na.action(effect="pure")
def size(ai_output, sender):
    if "bad" in sender:
        raise ValueError("no such sender")
    return {"length": len(ai_output["reply"])}

@na.action
def send(sender, ai_output):
    if "down" in sender:
        raise OSError("down")
    return {"sent": True}

@na.action(effect="pure")
def tally(replies):
    return {"answered": sum(reply["status"] == "completed" for reply in replies)}

@na.tool(effect="pure")
def price(count: int):
    return count * 2
"""
ANN, BOB = {"id": "ticket-ann", "sender": "ann@shop.example"}, {"id": "ticket-bob", "sender": "bob@shop.example"}


_SAVED = {}  # The fixtures of a live run, so that only the first test that needs them makes one.


class Desk:
    def __init__(self, folder, server):
        self.folder, self.server = folder, server
        folder.write("config.yaml", CONFIG).write("skills/draft.yaml", SKILL).write("actions.py", ACTIONS)
        self.says({"reply": "Sorry."})

    def says(self, reply):
        def answer(request):
            if "tools" not in request:
                return says(reply)
            return says("Two.") if len(request["messages"]) > 1 else says("", ("t1", "price", {"count": 1}))

        self.server.otherwise = answer

    def add(self, pipeline):
        if pipeline == ASK:
            self.config("pipelines:", "agents: [{name: desk, tools: [price], never_say: [guarantee]}]\npipelines:")
        self.folder.write("config.yaml", self.folder.read("config.yaml") + pipeline)

    def config(self, old, new):
        self.folder.edit("config.yaml", old, new)

    def run(self, name="morning", data=None, **decisions):
        """To its end. Each item is approved, unless its id is given another decision."""
        project = self.folder.load()
        run = project.pipeline(name).run(data or {"emails": [ANN, BOB]}, live=True)
        while len(waiting := project.runs().query("status == 'waiting' and name == 'mail'")):
            child = project.open(waiting["run_id"].iloc[0])
            getattr(child, decisions.get(child.data["id"].removeprefix("ticket-"), "approve"))()
        return project.open(run.id)

    def save(self, name, data=None, **decisions):
        if (key := repr([name, data, decisions])) not in _SAVED:
            _SAVED[key] = {path: self.folder.read(path) for path in self.run(name, data, **decisions).save()}
        for path, text in _SAVED[key].items():
            self.folder.write(path, text)
        return self

    def says_of(self, command, code=0):
        ran = self.folder.cli(command)
        assert ran.code == code, ran.output
        return ran.output

    def lines(self, file="morning/replies"):
        return self.folder.json(f"fixtures/{file}.json")["items"]

    def change_lines(self, change, file="morning/replies"):
        self.folder.write(f"fixtures/{file}.json", {"items": [change(line) for line in self.lines(file)]})
