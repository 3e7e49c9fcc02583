"""`reduce`, `match` and `dedupe` on the command line and as magics."""

import re

import pandas as pd
import pytest
from support.model_server import prompt_of, says

MODELS = {"m": {"model": "claude-sonnet-5-5", "max_tokens": 100}}
SAME = "{{name}}\n{{#candidates}}{{number}}. {{name}}\n{{/candidates}}"
MATCH = "match same new.csv master.csv --on name --out out.csv --live"


def answer(request):
    first, *others = prompt_of(request).splitlines()
    if first == "Sum":
        return says({"n": sum(map(int, others))})
    return says({"matches": [int(n) for n, name in re.findall(r"(\d+)\. (\w+)", "\n".join(others)) if name in first]})


@pytest.fixture
def shop(folder, server):
    server.otherwise = answer
    add = {"name": "add", "prompt": "Sum\n{{#rows}}{{n}}\n{{/rows}}", "output_schema": {"n": {"type": "int"}}}
    folder.write("config.yaml", {"models": MODELS}).write("skills/add.yaml", add)
    folder.write("skills/same.yaml", {"name": "same", "prompt": SAME})
    folder.write("sales.csv", "town,n\nEly,1\nEly,2\nEly,3\nYork,4\n").write("new.csv", "name\nAcme Co\nBolt\nCog\n")
    return folder.write("master.csv", "id,name\n007,Acme\n\n008,Bolt Ltd\n009,Acme Ltd\n")


def written(shop, *columns):
    return pd.read_csv(shop.path / "out.csv", dtype=str, keep_default_na=False)[list(columns)].to_numpy().tolist()


def test_reduce_writes_a_row_for_each_group(shop, server):
    line = "reduce add sales.csv --by town --size 2 --out out.csv --live"
    assert "--combine" in shop.cli(line).output
    assert "4 rows" in shop.cli(f"{line} --combine add --estimate").output and not server.requests
    assert shop.cli(f"{line} --combine add").code == 0
    assert written(shop, "town", "ai_output.n") == [["Ely", "6"], ["York", "4"]]


def test_the_estimate_of_a_reduce_counts_the_calls_of_a_reworded_prompt(shop, server):
    table = pd.DataFrame({"n": [1, 2, 3, 4]})
    add = shop.load().skill("add")
    add.reduce(table, size=2, combine=add, live=True)
    assert add.reduce(table, size=2, combine=add, estimate=True).calls == 0
    shop.write("skills/add.yaml", (shop.path / "skills/add.yaml").read_text().replace("Sum", "Total"))
    add = shop.load().skill("add")
    assert add.reduce(table, size=2, combine=add, estimate=True).calls == len(server.requests) == 3


def test_a_file_of_matches_has_the_other_files_row_numbers_and_cells(shop, server):
    assert shop.cli(MATCH).code == 0
    assert written(shop, "name", "matches", "match.id") == [
        ["Acme Co", "[2, 5]", "007 | 009"],
        ["Bolt", "[4]", "008"],
        ["Cog", "[]", ""],
    ]
    sent = len(server.requests)
    assert shop.cli(MATCH).code == 0 and len(server.requests) == sent


def test_the_other_file_has_its_own_flags_and_is_never_written_over(shop):
    (shop.path / "master.csv").write_bytes("vendor,name\nŁódź,Acme\n".encode("cp1250"))
    assert "--other-encoding" in shop.cli(MATCH).output
    assert (
        'no single column "vendr"' in shop.cli(f"{MATCH} --other-encoding cp1250".replace("name", "name=vendr")).output
    )
    assert "is the input" in shop.cli(f"{MATCH} --other-encoding cp1250".replace("out.csv", "master.csv")).output
    assert shop.cli(f"{MATCH} --other-encoding cp1250").code == 0
    assert written(shop, "match.vendor")[0] == ["Łódź"]


def test_dedupe_numbers_its_rows_as_the_file_does(shop):
    assert shop.cli("dedupe same master.csv --on name --out out.csv --live").code == 0
    assert written(shop, "row", "id", "matches", "cluster") == [
        ["2", "007", "[5]", "0"],
        ["4", "008", "[]", "1"],
        ["5", "009", "[2]", "0"],
    ]


def test_dedupe_marks_a_cluster_whose_answers_contradict_each_other(shop, server):
    def all_but_one_pair(request):
        first, *others = prompt_of(request).splitlines()
        return says({"matches": [int(it[0]) for it in others if it and {first, it[3:]} != {"Acme A", "Acme B"}]})

    server.otherwise = all_but_one_pair
    seen = set()
    for third in "CDEF":  # The pair is asked about only if the third row has not joined it first.
        shop.write("three.csv", f"name\nAcme A\nAcme B\nAcme {third}\n")
        output = shop.cli("dedupe same three.csv --on name --out out.csv --live").output
        seen.add(has_conflict := "see the column conflict" in output)
        assert [cell.lower() for [cell] in written(shop, "conflict")] == [str(has_conflict).lower()] * 3
    assert True in seen


COMMANDS = ["reduce add sales.csv", "match same new.csv master.csv --on name", "dedupe same master.csv --on name"]


@pytest.mark.parametrize("line", COMMANDS)
def test_a_sheet_of_no_list_is_refused_before_anything_is_spent(shop, server, line):
    ran = shop.cli(f"{line} --live --out out.xlsx --out-sheet Found=ai_output.machtes")
    assert 'has no list "ai_output.machtes"' in ran.output and not server.requests


def test_a_sheet_can_list_the_matches(shop):
    assert shop.cli(f"{COMMANDS[1]} --live --out out.xlsx --out-sheet Found=ai_output.matches").code == 0
    assert len(pd.read_excel(shop.path / "out.xlsx", sheet_name="Found", engine="openpyxl")) == 3


@pytest.mark.parametrize("line", COMMANDS)
def test_advice_names_the_command_that_was_run(shop, line):
    assert f"and {line.split()[0]} again" in shop.cli(f"{line} --live --max-cost 0.00001 --out out.csv").output


def test_a_failed_row_gives_exit_code_1(shop, server):
    server.otherwise = lambda request: says({"matches": [9]}) if "Acme Co" in prompt_of(request) else answer(request)
    assert shop.cli(MATCH).code == 1
    assert written(shop, "status", "match.id")[:2] == [["failed", ""], ["completed", "008"]]


def test_the_magics_take_dataframes_and_keep_their_labels(shop):
    shop.notebook(
        "%load_ext notebook_agent\nimport pandas as pd\nmaster = pd.read_csv('master.csv', index_col='id')",
        "b = %pipeline match same new.csv master --on name --live\nassert b.frame['matches'][1] == [8]",
        "b = %pipeline dedupe same master --on name --live\nassert b.frame['cluster'][9] == 0",
        "b = %pipeline reduce add sales.csv --live\nassert b.frame['ai_output.n'][0] == 10",
    )
    ran = shop.papermill()
    assert ran.code == 0, ran.output


@pytest.mark.parametrize("key", ["", "--key name"])
@pytest.mark.parametrize(
    "line, edited", [(COMMANDS[1], ["[5]", "[4]", "[2]"]), (COMMANDS[2], ["[]", "[5]", "[4]"])], ids=["match", "dedupe"]
)
def test_corrected_matches_go_back_through_their_own_command(shop, line, edited, key):
    line = f"{line} {key} --live"
    shop.cli(f"{line} --out first.csv")
    first = pd.read_csv(shop.path / "first.csv", dtype=str)
    first.assign(matches=edited)[::-1].to_csv(shop.path / "edited.csv", index=False)
    assert "--labels edited.csv" in shop.cli(f"label same edited.csv {key}").output
    assert "no labels yet" in shop.cli("labels same").output
    for flag in ("--labels edited.csv", "", "--labels edited.csv"):
        ran = shop.cli(f"{line} {flag} --out out.csv")
        assert ran.code == 0, ran.output
        assert [cell for [cell] in written(shop, "matches")] == edited


@pytest.mark.parametrize("line", COMMANDS[1:], ids=["match", "dedupe"])
def test_row_numbers_are_refused_once_the_rows_have_moved(shop, server, line):
    line, before = f"{line} --key name --live", (shop.path / "master.csv").read_text()
    shop.cli(f"{line} --out first.csv")
    line, sent = f"{line} --out out.csv", len(server.requests)
    shop.write("master.csv", "id,name\n008,Bolt Ltd\n\n007,Acme\n009,Acme Ltd\n")
    ran = shop.cli(f"{line} --labels first.csv")
    assert ran.code != 0 and "master.csv has changed" in ran.output and len(server.requests) == sent
    shop.write("master.csv", before + "010,Dyn\n")
    pd.read_csv(shop.path / "first.csv", dtype=str)[["name", "matches"]].to_csv(shop.path / "cut.csv", index=False)
    assert '"matched_against"' in shop.cli(f"{line} --labels cut.csv").output
    assert "no labels yet" in shop.cli("labels same").output
    assert shop.cli(f"{line} --labels first.csv").code == 0


@pytest.mark.parametrize("flag", ["", "--estimate"])
@pytest.mark.parametrize("line", COMMANDS[1:], ids=["match", "dedupe"])
def test_labels_are_checked_before_anything_is_paid_for(shop, server, line, flag):
    shop.cli(f"{line} --key name --live --out first.csv")
    first, sent = pd.read_csv(shop.path / "first.csv", dtype=str), len(server.requests)
    first.assign(matches="[99]").to_csv(shop.path / "bad.csv", index=False)
    line = f"{line} --live --out out.csv --fresh {flag}"
    assert "99 is no index label" in shop.cli(f"{line} --key name --labels bad.csv").output
    assert "is not one of these rows" in shop.cli(f"{line} --labels first.csv").output  # Its runs would be replaced.
    assert "does not go with --again" in shop.cli(f"{line} --key name --labels first.csv --again").output
    assert len(server.requests) == sent
    assert shop.cli(f"{line} --key name --labels first.csv").code == 0
    assert ("no labels yet" in shop.cli("labels same").output) == bool(flag)


@pytest.mark.parametrize("victim", ["Acme", "Bolt Ltd", "Acme Ltd"])
def test_labels_are_taken_by_a_dedupe_with_a_row_that_always_fails(shop, server, victim):
    server.otherwise = lambda it: says({"matches": [9]}) if prompt_of(it).splitlines()[0] == victim else answer(it)
    shop.cli(f"{COMMANDS[2]} --live --out first.csv")
    ran = shop.cli(f"{COMMANDS[2]} --live --labels first.csv --out out.csv")
    assert ["confirmed"] in written(shop, "reviewed"), ran.output


def test_labels_with_a_key_are_taken_although_the_model_now_answers_otherwise(shop, server):
    shop.cli(f"{MATCH} --key name")
    (shop.path / "out.csv").rename(shop.path / "first.csv")
    shop.write("skills/same.yaml", {"name": "same", "prompt": SAME, "system": "Be strict."})
    shop.write("master.csv", (shop.path / "master.csv").read_text() + "010,Able\n")
    assert shop.cli(f"{MATCH} --key name --labels first.csv").code == 0
    assert written(shop, "reviewed") == [["confirmed"]] * 3


def test_a_row_of_a_result_is_not_taken_for_totals(shop):
    shop.write("new.csv", "name,cost,run_id\nAcme,0.001,a1\nBolt,0.002,b2\nCog,0.001,c3\nDyn,0.002,d4\n")
    assert shop.cli(MATCH).code == 0
