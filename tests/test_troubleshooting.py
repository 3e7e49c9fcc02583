"""Keeps the messages that the troubleshooting page quotes in step with the package."""

import ast
import re

from support.shop import REPOSITORY

PACKAGE = REPOSITORY / "notebook_agent"


def texts_of_the_package():
    for script in PACKAGE.rglob("*.js"):
        yield script.read_text()
    for module in PACKAGE.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(module.read_text())))
        # A docstring that still has the old words must not stand in for the message.
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            match node:
                case ast.Constant(value=str(text)) if node not in docstrings:
                    yield text
                case ast.ClassDef(name=name):  # A traceback shows an exception's name.
                    yield name


def test_every_quoted_message_is_still_in_the_package():
    page = (REPOSITORY / "docs/troubleshooting.md").read_text()
    symptoms = re.findall(r"^\| (.*?) \|", page, re.MULTILINE)
    quoted = [message for symptom in symptoms for message in re.findall(r"`(.+?)`", symptom)]
    source = "\n".join(texts_of_the_package())
    assert quoted
    assert [message for message in quoted if message not in source] == []
