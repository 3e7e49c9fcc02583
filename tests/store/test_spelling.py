"""What `forget --containing` takes for a match, and what for a near one."""

import json
import unicodedata

import pytest

from notebook_agent.store.erasing.spelling import Phrase

NAME, ADDRESS, PHONE = "Seán O'Brien", "ann@example.com", "07700 900123"
WHOLE = {
    NAME: [
        unicodedata.normalize("NFD", NAME),
        "SEÁN O\u2019BRIEN's",
        "Seán\u00a0O'Bri\u00aden",
        "> > Seán \r\n> > O'Brien",
        json.dumps(json.dumps("Hi,\nSeán\n> O\u2019Brien")),
        "<b>Se&aacute;n</b>&nbsp;O&#39;Brien",
        "Se=C3=A1n O'Br=\nien",
        "From: =?utf-8?b?U2XDoW4gTydCcmllbg==?= <s@example.com>",
        "Seán O'Brien\u2014thanks",
    ],
    ADDRESS: ["<Ann@Example.com>.", "'ann@example.com'", "joann@example.com, ann@example.com", "?to=ann%40example.com"],
    "@example.com": [ADDRESS],
    "Smith-Jones": ["Smith-\nJones", "smith\u2011jones_letter.pdf"],
    "Strauß": ["STRAUSS", "Strauß"],
    "İnci": ["İNCİ", "inci"],
    PHONE: ["Tel07700-900-123", "+44 7700 900123", "+44 (0)7700\n900123", "phone=07700900123"],
    "7700900123": ["+447700900123", "tel7700900123x"],
    "山田太郎": ["私は山田太郎です", "山田\n太郎", "山田 太郎"],
    "山田 太郎": ["私は山田太郎です"],
    "𠮷田": [json.dumps("𠮷田です")],
    "สมชาย": ["ผมชื่อสมชายครับ"],
    "Ann Lee": ["请联系Ann Lee谢谢"],
}
NEAR = {
    NAME: ["Sean OBrien", "Seán O'Brien-Hill", "RegardsSeán O'Brien"],
    ADDRESS: [
        "joann@example.com",
        "jo.ann@example.com",
        "jo_ann@example.com",
        "ann@example.com.au",
        "ann@example.come",
    ],
    "Jose": ["José", "Joseph"],
    "Person1": ["Person10"],
    PHONE: ["107700900123", "077009001234"],
}


def pairs(table):
    return [(wanted, text) for wanted, texts in table.items() for text in texts]


@pytest.mark.parametrize(("wanted", "text"), pairs(WHOLE))
def test_it_is_found_however_it_is_spelt(wanted, text):
    assert Phrase(wanted).find(text).is_whole


@pytest.mark.parametrize(("wanted", "text"), pairs(NEAR))
def test_a_near_match_is_told_apart_and_shown_in_full(wanted, text):
    assert Phrase(wanted).find(f"To: {text}, today.") == (text, False)


@pytest.mark.parametrize("text", ["", "Bea", "0ada45f1c2d3", "\\ud800 =?bad?b?x?= =FF %ff &#xd800;"])
def test_other_texts_and_broken_escapes_match_nothing(text):
    assert Phrase("Ada").find(text) is None
