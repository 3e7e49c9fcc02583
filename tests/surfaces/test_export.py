import ast
import textwrap

import pytest
import yaml
from jupyter_client.manager import start_new_kernel
from support.folder import Folder

from notebook_agent.suite.export import secret_literals

START = "%load_ext notebook_agent\nimport notebook_agent as na"
PIPELINE = "%%pipeline define quote\nsteps: [{name: price, type: deterministic, action: price}]"
PRICE = '@na.action(effect="pure")\ndef price(net):\n    return {"gross": net * RATE}'


class Notebook(Folder):
    def __init__(self, path, client):
        super().__init__(path)
        self.client = client

    def run(self, *cells):
        """The last cell's output. The others must not fail."""
        for cell in cells:
            shown = []
            reply = self.client.execute_interactive(
                textwrap.dedent(cell).strip(), output_hook=shown.append, allow_stdin=False, timeout=120
            )
            contents = [message["content"] for message in shown]
            output = "".join(each.get("text") or "\n".join(each.get("traceback", [])) for each in contents)
            assert cell is cells[-1] or reply["content"]["status"] == "ok", output
        return output

    def fresh(self, code):
        return self.python("-B", "-c", f"import actions; {code}").output.strip()


@pytest.fixture(scope="module")
def client():
    manager, client = start_new_kernel()
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def notebook(tmp_path, client):
    made = Notebook(tmp_path, client)
    forget = "import linecache, os, sys; linecache.clearcache(); sys.modules.pop('actions', None)"
    made.run(f"{forget}; os.chdir({str(tmp_path)!r})", "%reset -f", START, "pass")
    return made


CELLS = [
    START,
    """
    import re, urllib.parse
    import pandas as pd
    from dataclasses import dataclass
    from decimal import Decimal as D
    from functools import lru_cache
    from typing import Literal
    from pydantic import BaseModel, Field
    RATE, LIMIT = D("1.2"), 100
    CODE = re.compile(r"\\d+")  # digits only
    Kind = Literal["df", "cash"]
    df = pd.DataFrame()
    """,
    """
    class Line(BaseModel):
        amount: int = Field(ge=1)
        kind: Kind = "cash"

    @dataclass
    class Quote:
        gross: "D"

    @lru_cache
    def gross(net):
        return Quote(net * RATE).gross
    """,
    """
    @na.action(effect="pure")
    async def price(net):
        df = urllib.parse.quote(CODE.findall("a 7")[0])
        return {"gross": float(gross(net)), "code": df}

    @na.tool(confirm=True)
    def refund(line: "Line"):
        "Pay back."

    @refund.gate
    def _(line):
        if line.amount > LIMIT:
            raise na.Refusal("too much")

    @refund.gate
    def _(line):
        return "second"
    """,
    PIPELINE,
    "%%agent desk\ntools: [refund]",
    '%%pipeline fixture quote _input\n{"net": 10}',
    '%%pipeline fixture quote _expect\n{"data": {"gross": 12.0, "code": "7"}}',
    "%pipeline export",
    "%pipeline test quote",
]


def test_an_exported_notebook_passes_in_a_fresh_process_and_still_runs_under_nbval(folder):
    folder.notebook(*CELLS)
    ran = folder.papermill()
    assert ran.code == 0, ran.output
    module = folder.read("actions.py")
    assert "pandas" not in module
    assert "# digits only" in module
    assert module.count("@refund.gate") == 2
    test = ["-c", "from notebook_agent.ui.cli.console import main; exit(main(['test', 'quote']))"]
    assert folder.python(*test).code == 0
    checked = folder.nbval(name="out.ipynb")
    assert checked.code == 0, checked.output
    assert folder.papermill(env={"NOTEBOOK_AGENT_OFFLINE": "1"}).code == 0
    assert folder.read("actions.py") == module
    folder.edit("actions.py", "1.2", "1.3")
    assert folder.python(*test).code == 1
    assert folder.papermill(env={"NOTEBOOK_AGENT_OFFLINE": "1"}).code == 1


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("import pandas as pd\nRATE = pd.DataFrame()", "RATE, which is a DataFrame that comes from pd.DataFrame(…)"),
        ("import sqlite3\nRATE = sqlite3.connect(':memory:')", "RATE, which is a Connection"),
        ("def make(n):\n    return lambda: n\nRATE = make(1)", "RATE, which is a closure, made inside make"),
        ("def RATE():\n    !echo hi", "RATE, which has a magic or a ! command"),
        ("%%time\ndef RATE(): pass", "RATE, which has no source"),
        ("class RATE: pass\nRATE.value = 2", "RATE, which is changed after its definition"),
        ("for RATE in [1]: pass", "RATE, which is an int that no plain assignment has set"),
        ("RATE = {}\nRATE['a'] = 1", "RATE, which is no longer what its assignment gives"),
        ("API_KEY = 'hunter2'\ndef RATE(): return API_KEY", "RATE, which uses API_KEY, which seems to hold a secret"),
        ("import os\nRATE = os.environ['PATH']", "comes from os.environ[…]"),
        ("N = 1\ndef RATE(n=N): pass\nN = 2", "RATE would differ in actions.py"),
        ("import sys; sys.path.append('lib'); import far as RATE", "price needs far, which only this kernel"),
        ("pass", "the action price uses RATE, which is not defined"),
    ],
)
def test_what_cannot_be_exported_is_named_and_nothing_is_written(notebook, cell, said):
    before = notebook.write("lib/far.py", "").contents()
    output = notebook.run(cell, PRICE, PIPELINE, "%pipeline export --overwrite")
    assert said in output
    assert "hunter2" not in output
    assert notebook.contents() == before


def test_a_second_export_needs_overwrite_and_keeps_the_users_code(notebook):
    mine = "# Mine.\nimport json  # for later\n\n\ndef mine():\n    return json  # kept\n"
    notebook.write("actions.py", b"\xef\xbb\xbf" + mine.replace("\n", "\r\n").encode())
    assert "exported actions.py" in notebook.run("RATE = 2", PRICE, PIPELINE, "%pipeline export")
    assert b"\n" not in (notebook.path / "actions.py").read_bytes().replace(b"\r\n", b"")
    notebook.edit("actions.py", "RATE = 2", "# The tax.\nRATE = 2  # for now")
    before = notebook.contents()
    assert "exported actions.py" in notebook.run("%pipeline export")
    assert "+RATE = 3" in notebook.run("RATE = 3", "%pipeline export")
    assert notebook.contents() == before
    notebook.run("import math\nBASE = 4\nRATE = BASE + math.inf", "%pipeline export --overwrite")
    assert notebook.fresh("print(actions.price(1))") == "{'gross': inf}"
    kept = [*mine.splitlines(), "# The tax.", "RATE = BASE + math.inf  # for now"]
    assert set(kept) <= set(notebook.read("actions.py").splitlines())


def test_a_class_is_exported_as_it_was_last_run(notebook):
    first, second = "class Rate:\n    value = 2", "class Rate:\n    value = 3"
    notebook.run(first, second, first, PRICE.replace("RATE", "Rate.value"), "%pipeline export price")
    assert notebook.fresh("print(actions.price(1))") == "{'gross': 2}"


def test_the_module_supplies_what_the_notebook_cannot(notebook):
    notebook.write("actions.py", "RATE = 5\n")
    output = notebook.run("RATE = sum(map(int, '12'))", PRICE, "%pipeline export price")
    assert "actions.py keeps its own RATE" in output
    assert notebook.fresh("print(actions.price(1))") == "{'gross': 5}"


def test_what_an_action_has_collected_stays_out_of_the_module(notebook):
    action = "SENT = []\n@na.action\ndef send(to):\n    SENT.append(to)"
    notebook.run(action, "send('ann')", "%pipeline export send")
    assert notebook.fresh("print(actions.SENT)") == "[]"


def test_a_name_that_means_something_else_in_the_module_is_refused(notebook):
    before = notebook.write("actions.py", "import datetime\n").contents()
    cell = "from datetime import datetime\n@na.action\ndef now(): return datetime.now()"
    assert "datetime means something else in actions.py, line 1" in notebook.run(
        cell, "%pipeline export now --overwrite"
    )
    assert notebook.contents() == before


def test_a_gate_that_a_cell_adds_to_a_modules_tool_goes_into_that_module(notebook):
    notebook.write("shop.py", "import notebook_agent as na\n\n@na.tool\ndef pay(n: int):\n    'Pay.'\n")
    notebook.write("config.yaml", "modules: [shop]\nagents: [{name: desk, tools: [pay]}]\n")
    gate = "from shop import pay\n@pay.gate\ndef small(n):\n    assert n < 5"
    assert "exported shop.py" in notebook.run("%pipeline list", gate, "%pipeline export desk")
    assert "exported shop.py" in notebook.run("%pipeline export desk")
    assert notebook.read("shop.py").endswith("@pay.gate\ndef small(n):\n    assert n < 5\n")


def test_a_partial_and_a_gate_that_is_added_by_a_call_are_exported(notebook):
    cell = """
    from functools import partial
    def pay(n: int, rate: int):
        "Pay."
        return n * rate
    double = na.tool(partial(pay, rate=2))
    def small(n): pass
    double.gate(small)
    double.gate(lambda n: None)
    """
    assert "exported actions.py" in notebook.run(cell, "%pipeline export double")
    assert notebook.fresh("print(actions.double(2), len(actions.double._notebook_agent_tool.gates))") == "4 2"


@pytest.mark.parametrize(
    "config",
    [
        "",
        "# Mine.\nagents: []\n",
        "modules: []  # Mine.\n",
        "modules:\nagents: []",
        "{agents: []}",
        "---\nagents: []\n",
    ],
)
def test_the_module_is_listed_in_any_layout_of_config(notebook, config):
    notebook.write("config.yaml", config).run(
        "RATE = 2", PRICE, PIPELINE.replace("quote", "q"), "%pipeline export price"
    )
    assert yaml.safe_load(notebook.read("config.yaml"))["modules"] == ["actions"]
    assert notebook.read("config.yaml").count("# Mine.") == config.count("# Mine.")


def test_a_script_exports_its_functions_too(folder):
    define = "project = na.load(); project.define(functions=[price]); project.export('price')"
    folder.write("make.py", f"import notebook_agent as na\nRATE = 2\n{PRICE}\n{define}\n")
    assert folder.python("make.py").code == 0
    assert [type(node).__name__ for node in ast.parse(folder.read("actions.py")).body[1:]] == [
        "Import",
        "Assign",
        "FunctionDef",
    ]


@pytest.mark.parametrize(
    "code",
    [
        "dbPassword = 'x'",
        "def f(token='abc'): pass",
        "H = {'X-Api-Key': 'abc'}",
        "K = os.getenv('SHOP_TOKEN', 'abc')",
        "URL = 'postgres://ann:pw@db/x'",
        "def f(): connect(password='abc')",
        "X = 'sk-' 'test-0123456789abc'",
        "STRIPE_KEY = 'a1b2c3d4e5f6a7b8c9'",
        "X = 'from-the-environment'",
    ],
)
def test_a_secret_is_recognised(code, monkeypatch):
    monkeypatch.setenv("MY_SECRET", "from-the-environment")
    assert secret_literals.find(code)


@pytest.mark.parametrize(
    "code",
    [
        "SORT_KEY = 'created_at'",
        "MAX_TOKENS = 5",
        "TOKEN = os.getenv('SHOP_TOKEN', '')",
        "H = {'Authorization': 'Bearer ' + TOKEN, 'b': f'Bearer {TOKEN}'}",
        "TOKEN_URL = 'https://shop.example/token'",
    ],
)
def test_ordinary_constants_are_no_secrets(code):
    assert secret_literals.find(code) is None


def test_a_function_that_opens_a_file_is_exported(notebook):
    cell = "@na.action\ndef note(text):\n    with open('log', 'a') as log:\n        log.write(text)"
    assert "exported actions.py" in notebook.run(cell, "%pipeline export note")


def test_a_model_and_a_check_follow_their_cells_and_are_exported(notebook):
    model = """
    import pydantic

    class Part(pydantic.BaseModel):
        n: int

    class Score(pydantic.BaseModel):
        part: Part

        @pydantic.field_validator("part")
        @classmethod
        def is_low(cls, part):
            assert part.n < 5, "too high"
            return part
    """
    check = '@na.action(effect="pure")\ndef typed(ai_output: Score):\n    assert isinstance(ai_output, Score)'
    skill = '{"name": "rate", "prompt": "Rate", "output_schema": Score, "check": "typed"}'
    notebook.write("fixtures/rate/rate.json", {"text": '{"part": {"n": 7}}'})
    run = 'print(project.skill("rate").run({}).error)'
    assert "too high" in notebook.run(model, check, f"project = na.load(); project.define(skills=[{skill}])", run)
    assert notebook.run(model.replace("< 5", "< 9"), run).strip() == "None"
    notebook.run("project.export()", "pass")
    assert "output_schema: Score" in notebook.read("skills/rate.yaml") and "< 9" in notebook.read("actions.py")
    assert notebook.python("-m", "notebook_agent", "test", "rate").code == 0
    notebook.run(model.replace("< 5", "< 6"), "project.export(overwrite=True)", "pass")
    assert "too high" in notebook.python("-m", "notebook_agent", "test", "rate").output
