import csv
import json
import re
from functools import partial

import pandas as pd
import pytest
from support.model_server import prompt_of, says

from notebook_agent.tables.files import table_files

PLAIN = 'zip,text\n00420,"Café, please"\n7,b\n'


@pytest.fixture(autouse=True)
def project(folder, server):
    folder.write("skills/echo.yaml", "name: echo\nprompt: '{{zip}} {{text}}'")
    server.otherwise = lambda request: says(prompt_of(request))


def mapped(folder, name="in.csv", out="out.csv"):
    return folder.cli(f"map {name} --out {out} --live")


def cells(folder):
    with open(folder.path / "out.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("utf-16-le"),
        PLAIN.encode("utf-16-be"),
        PLAIN.encode("utf-32"),
        'zip, text\n00420, "Café, please"\n7, b'.encode(),
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.replace("\n", "\r").encode(),
        "zip;text\n00420;Café, please\n7;b".encode(),
        "sep=;\nzip;text\n00420;Café, please\n7;b\n".encode(),
        "zip\ttext\n00420\tCafé, please\n7\tb\n".encode(),
        '\n zip , text,,\n00420,"Café, please",,\n,,,\n7,b,,\n\n'.encode(),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(folder, content):
    assert mapped(folder.write("in.csv", content)).code == 0
    assert [(row["zip"], row["ai_output"]) for row in cells(folder)] == [("00420", "00420 Café, please"), ("7", "7 b")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Exported,May\nzip,text,team\n1,a,b\n", "--skip-rows"),
        (b"zip\n1,5\n2,5\n", "--delimiter"),
        (b"zip;text,x\n1;a,b\n", "by ',' or by ';'. Say which with --delimiter"),
        (b"zip,text\n1\n", "in.csv:2: this row has 1 cells"),
        (b'zip,text\n1,"open\n2,b\n', "not valid CSV"),
        ("zip,text\n1,ご注文、ありがとう\n".encode("shift_jis"), '--encoding cp932      "ご注文、ありがとう"'),
        ("zip,text\n1,José\n".encode() + "2,Zoë\n".encode("cp1252"), "in.csv:2: this line is UTF-8"),
        (b"<html><table>", "is a web page"),
        (b"PK\x03\x04", "workbook"),
        (b"", "is empty"),
    ],
)
def test_a_csv_that_would_be_misread_is_refused_with_the_cause(folder, server, content, message):
    ran = mapped(folder.write("in.csv", content))
    assert (ran.code, message in ran.output, server.requests) == (1, True, []), ran.output


@pytest.mark.parametrize(
    "title", ["Tickets of May\n\n", "Tickets of May;\nAll teams;\n", "Tickets of May\nAll teams\n"]
)
def test_a_plain_title_is_passed_over(folder, title):
    ran = mapped(folder.write("in.csv", f"{title}zip;text\n1;a\n2;b\n"))
    assert (ran.code, cells(folder)[0]["ai_output"]) == (0, "1 a")


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ('Exported,"May\n\nzip,text\n1,"a,b"\n', "--skip-rows 2"),
        ("zip;text;x,y,z\n1;a,b;c,d\n", "--delimiter ';'"),
        ("zip\ttext\n1\ta,b\n", "--delimiter tab"),
        ("zip^text\n1^a,b\n", "--delimiter ^"),
    ],
)
def test_flags_say_how_to_read_an_unclear_csv(folder, content, flags):
    mapped(folder.write("in.csv", content), f"in.csv {flags}")
    assert [row["ai_output"] for row in cells(folder)] == ["1 a,b"]


@pytest.mark.parametrize("flag", ["--sheet 1", "--skip-rows -1", "--skip-rows 9", "--delimiter ab"])
def test_a_flag_that_cannot_be_used_is_refused(folder, server, flag):
    ran = mapped(folder.write("in.csv", PLAIN), f"in.csv {flag}")
    assert (ran.code > 0, flag.split()[0] in ran.output, server.requests) == (True, True, [])


@pytest.mark.parametrize("header", ['zip,text,"Notes, if any"', "zip,text, notes"])
def test_text_keeps_its_spaces(folder, header):
    mapped(folder.write("in.csv", f"{header}\n1,   a() ,x\n"))
    assert cells(folder)[0]["ai_output"] == "1    a() "


def test_a_repeated_name_stops_only_a_step_that_asks_for_it(folder, server):
    ran = mapped(folder.write("in.csv", "zip,text,text\n1,a,b\n"))
    assert (ran.code, 'two columns are called "text"' in ran.output, server.requests) == (2, True, [])
    mapped(folder.write("in.csv", "zip,text,note,note\n1,a,b,c\n"))
    assert [cells(folder)[0][name] for name in ("note (column 3)", "note (column 4)", "ai_output")] == ["b", "c", "1 a"]


def test_another_code_page_is_refused_with_its_readings_and_can_be_named(folder, server):
    said = mapped(folder.write("in.csv", "zip,text\n1,Proszę o zwrot\n".encode("cp1250"))).output
    assert re.search('cp1252 +"Proszê o zwrot".*cp1250 +"Proszę o zwrot"', said, re.DOTALL) and not server.requests
    mapped(folder, "in.csv --encoding Windows-1250")
    assert cells(folder)[0]["ai_output"] == "1 Proszę o zwrot"
    assert "is UTF-8" in mapped(folder.write("in.csv", PLAIN), "in.csv --encoding cp1250").output


@pytest.mark.parametrize(("encoding", "message"), [("utf-8", "is not UTF-8 text"), ("hex", '"hex" is not known')])
def test_a_named_encoding_that_does_not_fit_is_refused(folder, server, encoding, message):
    folder.write("in.csv", PLAIN.encode("cp1252"))
    assert (message in mapped(folder, f"in.csv --encoding {encoding}").output, server.requests) == (True, [])


def test_amounts_are_numbers_and_versions_are_text(folder):
    mapped(folder.write("in.csv", "zip,text\n84.50,1.10\n12.00,1.9\n"))
    assert [(row["zip"], row["ai_output"]) for row in cells(folder)] == [("84.50", "84.5 1.10"), ("12.00", "12.0 1.9")]


def test_a_number_padded_with_a_control_character_is_read(folder):
    assert mapped(folder.write("in.csv", "zip,text\n1\x1e,1.5\x1f\n")).code == 0
    assert cells(folder)[0]["ai_output"] == "1 1.5"


def test_text_that_looks_like_a_formula_stays_text(folder):
    mapped(folder.write("in.csv", "zip,text\n=1+1,-5\n@x,+a\n"))
    assert [(row["zip"], row["text"], row["ai_output"]) for row in cells(folder)] == [
        ("'=1+1", "-5", "'=1+1 -5"),
        ("'@x", "'+a", "'@x +a"),
    ]


def test_json_lines_and_parquet_go_in_and_out(folder):
    folder.write("in.jsonl", '{"zip": 1, "text": ["a"]}\n\n{"zip": "SW1", "text": ["b"]}\n')
    assert mapped(folder, "in.jsonl", "out.parquet").code == 0
    pd.read_parquet(folder.path / "out.parquet")[["zip", "text"]].to_parquet(folder.path / "in.parquet")
    assert mapped(folder, "in.parquet", "out.jsonl").code == 0
    assert [json.loads(line)["ai_output"] for line in folder.read("out.jsonl").splitlines()] == ['1 ["a"]', 'SW1 ["b"]']


@pytest.mark.parametrize("out", ["in.csv", "precious.csv", "out.xls", "precious.csv/x.csv"])
def test_a_wrong_destination_is_refused_before_anything_is_spent(folder, server, out):
    before = folder.write("in.csv", PLAIN).write("precious.csv", "a,b\n").contents()
    assert (mapped(folder, out=out).code, server.requests, folder.contents()) == (2, [], before)


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl", "out.parquet"])
def test_map_replaces_its_own_result_but_no_copy_or_edit_of_it(folder, server, out):
    folder.write("in.csv", PLAIN)
    assert [mapped(folder, out=out).code for _ in range(2)] == [0, 0]
    result = (folder.path / out).read_bytes()
    for name, content in ((f"my-{out}", result), (out, result + b"\n")):
        before = folder.write(name, content).contents()
        ran = mapped(folder, "in.csv --fresh", name)
        assert (ran.code, "--overwrite" in ran.output, folder.contents()) == (2, True, before)
    assert [mapped(folder, f"in.csv {flag}", out).code for flag in ("--overwrite", "")] == [0, 0]


def test_a_result_that_is_edited_while_the_rows_run_is_kept(folder, server):
    server.otherwise = lambda _: folder.write("out.csv", "mine") and says("Hello")
    assert (mapped(folder.write("in.csv", PLAIN)).code, folder.read("out.csv")) == (2, "mine")


def test_an_offline_result_of_release_1_is_replaced(tickets, server):
    tickets.load().skill("triage").map(pd.DataFrame({"text": ["Hello"]}), live=True).save("rows")
    tickets.write("in.csv", "text\nHello\n")
    tickets.write(
        "out.csv", "text,status,error,input_tokens,output_tokens,cost,run_id\nHello,completed,,,,,offline-1\n"
    )
    tickets.cli("map triage in.csv --out out.csv")
    assert "cached_tokens" in tickets.read("out.csv")


@pytest.mark.parametrize("cell", ["1,200.25", "12,5", "$5", "15%", "(12.75)", "8.45E+01", "3/4/2026", "31 Jan 2026"])
def test_a_number_or_date_that_is_not_plain_is_text_for_a_prompt_and_stops_a_condition(folder, server, cell):
    assert mapped(folder.write("in.csv", f"Zip;text;unused\n{cell};a;{cell}\n")).code == 0
    assert cells(folder)[0]["ai_output"] == f"{cell} a"
    folder.write("config.yaml", "pipelines: [{name: p, steps: [{name: s, type: ai, prompt: Hi, when: 'zip != 0'}]}]")
    ran = mapped(folder, "p in.csv")
    assert (ran.code, '--as-is "Zip".' in ran.output, len(server.requests)) == (1, True, 1)
    assert mapped(folder, "p in.csv --as-is zip").code == 0


def test_a_point_may_mark_thousands_only_beside_semicolons(folder):
    assert "may mark thousands" in mapped(folder.write("in.csv", "zip;text\n1.200;a\n7;b\n")).output
    assert mapped(folder.write("in.csv", "zip,text\n1.200,+44 20 7946 0000\n7,1.2.10\n")).code == 0


def test_our_own_result_reads_back_as_the_same_values(folder):
    texts = ["=1+1", "'=1+1", "- a\n- b", "@ann", "'t Hart", "\t=x"]
    table = pd.DataFrame({"=text": texts, "run_id": "r"})
    (path := folder.path / "out.csv").write_bytes(table_files.as_bytes(table, path))
    assert all(row["'=text"].startswith("'") for row in cells(folder))
    assert table_files.read(path, table_files.Flags()).typed["=text"].tolist() == texts
    path.write_text("text\n'@ann' she said\n")
    assert table_files.read(path, table_files.Flags()).typed["text"].tolist() == ["'@ann' she said"]


@pytest.mark.parametrize("kind", ["csv", "tsv", "xlsx", "jsonl", "parquet"])
@pytest.mark.parametrize("name", ["export", "in.xls", "in.tsv", "in.xlsx"])
def test_the_content_says_what_kind_a_file_is(tmp_path, kind, name):
    table = pd.DataFrame({"zip": [1], "text": ["a, b"]})
    (path := tmp_path / name).write_bytes(table_files.as_bytes(table, tmp_path / f"in.{kind}"))
    assert table_files.read(path, table_files.Flags()).typed.to_dict("records") == [{"zip": 1, "text": "a, b"}]


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx", "out.jsonl", "out.parquet"])
def test_half_a_surrogate_pair_crashes_nothing(folder, out):
    folder.write("in.jsonl", '{"zip": "\\ud83d", "text": "Cut \\ud83d", "\\ud83d": 1}\n{"zip": "2", "text": "b"}\n')
    assert "2 completed" in mapped(folder, "in.jsonl --key zip", out).output


@pytest.mark.parametrize(
    ("out", "read"), [("out.csv", pd.read_csv), ("out.xlsx", partial(pd.read_excel, engine="openpyxl"))]
)
def test_files_are_read_from_the_tables_folder_and_fail_only_their_row(folder, server, out, read):
    folder.write("skills/echo.yaml", "name: echo\nprompt: '{{doc.text}}{{#more}} {{more.text}}{{/more}}'")
    folder.write("may/a.txt", "Alpha").write("may/sub/b.txt", "Beta")
    folder.write("may/in.csv", "doc,more\na.txt,sub/b.txt\ngone.txt,\nsub/b.txt,\n")
    assert mapped(folder, "may/in.csv --files doc,more", out).code == 1
    result = read(folder.path / out, keep_default_na=False)
    assert result[["doc", "more", "ai_output"]].to_numpy().tolist() == [
        ["a.txt", "sub/b.txt", "Alpha Beta"],
        ["gone.txt", "", ""],
        ["sub/b.txt", "", "Beta"],
    ]
    assert ("does not exist" in result["error"][1], len(server.requests)) == (True, 2)
    assert 'Did you mean "doc"' in mapped(folder, "may/in.csv --files docs", out).output
