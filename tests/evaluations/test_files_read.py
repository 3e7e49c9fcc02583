"""A scorecard is stale when a file of the project that the run read or imported changes."""

import sys

import pytest
from support.sorting import ACTIONS, messages

import notebook_agent as na

CARD = "evals/sort/scorecard.json"
HEAD = "import functools, sys\nimport pandas as pd\nfrom concurrent.futures import ThreadPoolExecutor\n"
HEAD += "HERE = Path(__file__).parent\nFILE = HERE / 'data/policy.py'\n"
READERS = {
    "at import": "TEXT = FILE.read_text()\npolicy = lambda: TEXT",
    "in a call": "policy = FILE.read_text",
    "through a cache": "policy = functools.cache(lambda: FILE.read_text())",
    "kept in a global": "T = None\ndef policy():\n    global T\n    T = T or FILE.read_text()\n    return T",
    "in a thread": "policy = lambda: ThreadPoolExecutor().submit(FILE.read_text).result()",
    "by pandas": "policy = lambda: pd.read_csv(FILE).columns[0]",
    "imported": "sys.path.insert(0, str(HERE / 'data'))\nimport policy as p\npolicy = lambda: p.POLICY",
    "from a package": "import importlib\npolicy = lambda: importlib.import_module('data.policy').POLICY",
}


def reading(sorting, code):
    """Return the `inbox` pipeline, with the result of `policy()` in its prompt."""
    sorting.folder.write("data/policy.py", "POLICY = 'Be kind'\n")
    sorting.folder.write("actions.py", ACTIONS.replace("[0])}", "[0]) + policy()}") + HEAD + code)
    return sorting.project.pipeline("inbox")


def accuracy(ev):
    return ev.summary["mean"][0]


@pytest.mark.parametrize("code", READERS.values(), ids=READERS)
def test_however_it_was_read_a_change_is_stale_and_is_then_measured(sorting, monkeypatch, code):
    monkeypatch.syspath_prepend(sorting.folder.path)  # Earlier projects of this process have a `data` too.
    inbox = reading(sorting, code)
    inbox.run({"id": "m1", "text": "message 1"}, live=True)  # The kernel has read it already.
    sorting.evaluate(inbox, rows=2)
    ev = sorting.evaluate(inbox, rows=2)  # It finds the stored runs, and calls no function.
    ev.save("sort")
    assert sorting.folder.cli("eval").code == 0 and str(sorting.folder.path) not in sorting.folder.read(CARD)
    sorting.folder.edit("data/policy.py", "Be kind", "Guess")
    assert (ran := sorting.folder.cli("eval")).code == 1 and "data/policy.py, which the run" in ran.output
    with pytest.raises(na.UsageError, match="data/policy.py"):
        ev.save("sort")
    assert (accuracy(ev), accuracy(sorting.evaluate(inbox, rows=2))) == (0.5, 0)


def test_line_ends_secrets_outputs_and_unread_files_do_not_count(sorting):
    code = "def policy():\n    wrote('log')\n    (HERE / '.env').read_text()\n    return (HERE / 'a.txt').read_text()"
    sorting.folder.edit("config.yaml", "models:", "store: kept\nmodels:")
    for name in ("a.txt", "b.txt", ".env"):
        sorting.folder.write(name, "one\ntwo\n")
    sorting.evaluate(reading(sorting, code), rows=2).save("sort")
    assert [name for name, _ in sorting.folder.json(CARD)["files"]] == ["a.txt", "actions.py", "helpers.py"]
    sorting.folder.write("a.txt", b"one\r\ntwo\r\n")
    assert sorting.folder.cli("eval").code == 0
    sorting.folder.remove("a.txt")
    assert "a.txt, which the run read, is missing. Commit it" in sorting.folder.cli("eval").output


def test_a_new_file_in_a_folder_that_was_listed_is_stale(sorting):
    inbox = reading(sorting, "policy = lambda: ''.join(it.read_text() for it in (HERE / 'data').glob('*.md'))")
    sorting.evaluate(inbox, rows=2).save("sort")
    sorting.folder.write("data/new.md", "Guess")
    assert "stale: data, which the run read" in sorting.folder.cli("eval").output


@pytest.mark.parametrize("listing", ["HERE.glob('*.md')", "map(Path, glob.glob(str(HERE / '*.md')))"])
def test_a_new_file_beside_the_config_counts_only_if_it_fits_a_pattern_that_the_run_used(sorting, listing):
    inbox = reading(sorting, f"import glob\npolicy = lambda: ''.join(it.read_text() for it in {listing})")
    sorting.evaluate(inbox, rows=2).save("sort")
    assert sorting.folder.write("out.csv", "a").cli("eval").code == 0
    assert "stale: *.md, which the run read" in sorting.folder.write("new.md", "Guess").cli("eval").output


def test_a_module_may_import_from_a_plain_folder(sorting):
    reading(sorting, "from data import policy as p\npolicy = lambda: p.POLICY")
    assert sorting.folder.python("-P", "-c", "import notebook_agent as na; na.load().pipeline('inbox')") == (0, "")


def test_a_module_that_the_program_imported_first_can_be_saved(sorting):
    reading(sorting, "TEXT = 'Be kind, always'\nMOST = 5000\npolicy = lambda: TEXT\ndef one():\n    return True\n")
    rows = [{"id": name, "text": text} for name, text in messages(2)["text"].items()]
    ev = f"na.evaluate(na.load().pipeline('inbox'), {rows}, scorers=[actions.one], live=True)"
    ran = sorting.folder.python("-c", f"import actions, notebook_agent as na; {ev}.save('sort')")
    assert (ran.code, sorting.folder.cli("eval").code) == (0, 0), ran.output


def test_a_value_that_the_notebook_set_is_never_saved_as_the_projects(sorting):
    inbox = reading(sorting, READERS["at import"])
    sorting.folder.write("data/policy.py", "Guess")
    sys.modules["actions"].TEXT = "Be kind"
    assert accuracy(ev := sorting.evaluate(inbox, rows=2)) > 0
    with pytest.raises(na.UsageError, match="set on a module"):
        ev.save("sort")
    sorting.folder.write("actions.py", sorting.folder.read("actions.py") + "\n")
    assert accuracy(sorting.evaluate(sorting.project.pipeline("inbox"), rows=2)) == 0


def test_a_file_that_a_scorer_read_at_import_counts_under_live_too(sorting):
    source = "import pathlib\nMOST = int(pathlib.Path(__file__).with_name('most.txt').read_text())\n"
    sorting.folder.write("most.txt", "5").write("scorers.py", source + "def short():\n    return MOST")
    sorting.evaluate(rows=2, scorers=[sorting.scorer()]).save("sort")
    for most in (6, 7):
        sorting.folder.write("most.txt", str(most))
        assert "most.txt, which the run read" in sorting.folder.cli("eval").output
        assert sorting.folder.cli("eval --live --save").code == 0
        assert sorting.folder.json(CARD)["scores"]["short"] == most


def test_what_the_notebook_set_on_a_module_is_measured_and_stays(sorting):
    inbox = reading(sorting, "policy = FILE.read_text")
    actions = sys.modules["actions"]
    actions.policy = lambda: "Guess"
    assert accuracy(sorting.evaluate(inbox, rows=2)) == 0
    assert sys.modules["actions"] is actions and actions.policy() == "Guess"


@pytest.mark.parametrize("asks", ["FLAG.exists()", "FLAG.is_file()", "os.path.exists(FLAG)", "isfile(FLAG)"])
def test_a_file_whose_existence_was_asked_about_counts(sorting, asks):
    code = f"import os\nfrom os.path import isfile\nFLAG = HERE / 'flag'\npolicy = lambda: 'Guess' * {asks}"
    sorting.evaluate(reading(sorting, code), rows=2).save("sort")
    assert sorting.folder.cli("eval").code == 0
    assert "stale: flag" in sorting.folder.write("flag", "").cli("eval").output


def test_a_folder_that_the_run_makes_if_it_is_missing_does_not_count(sorting):
    code = "OUT = HERE / 'out'\nif not OUT.exists():\n    OUT.mkdir()\npolicy = str"
    inbox = reading(sorting, code)
    (sorting.folder.path / "out").rmdir()
    sorting.evaluate(inbox, rows=2).save("sort")
    assert sorting.folder.cli("eval").code == 0


OUTSIDE_PYTHON = {
    "sqlite3": "sqlite3.connect(HERE / 'kept').close()",
    "pyarrow": "pyarrow.csv.read_csv(str(HERE / 'kept'))",
    "polars": "polars.read_csv(HERE / 'kept')",
    "a program": "subprocess.run(['cat', 'kept'], cwd=HERE, check=True)",
    "a shell": "subprocess.run('cat <kept >>log', shell=True, cwd=HERE, check=True)",
    "os.system": "os.system(f'cat {HERE}/kept >> {HERE}/log')",
}


@pytest.mark.parametrize("how", OUTSIDE_PYTHON)
def test_a_file_that_c_code_or_a_program_is_given_counts_unless_it_is_written(sorting, how):
    library = {"pyarrow": "pyarrow.csv", "polars": "polars"}.get(how, "sqlite3")
    pytest.importorskip(library)
    code = f"import os, subprocess, {library}\ndef policy():\n    {OUTSIDE_PYTHON[how]}\n    return ''"
    sorting.folder.write("kept", "a\n1\n").write("log", "")
    sorting.evaluate(reading(sorting, code), rows=2).save("sort")
    assert sorting.folder.write("log", "more").cli("eval").code == 0
    assert "stale: kept, which the run read" in sorting.folder.write("kept", "a\n2\n").cli("eval").output


def test_a_file_that_pandas_reads_counts_although_it_is_touched_meanwhile(sorting):
    code = "import os, pandas\ndef policy():\n    pandas.read_csv(HERE / 'kept')\n    os.utime(HERE / 'kept', (1, 1))\n"
    sorting.folder.write("kept", "a\n1\n")
    sorting.evaluate(reading(sorting, code + "    return ''"), rows=2).save("sort")
    assert "stale: kept, which the run read" in sorting.folder.write("kept", "a\n2\n").cli("eval").output
