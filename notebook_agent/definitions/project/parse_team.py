"""Reads the settings that concern people: who may decide at a gate, and how they are told."""

from __future__ import annotations

from urllib.parse import urlsplit

from notebook_agent.base.values import brief
from notebook_agent.definitions.panel import Panel
from notebook_agent.definitions.parts import Notices, Restriction
from notebook_agent.definitions.project.fields import Fields


def panel(fields: Fields) -> tuple[Panel, tuple[Restriction, ...]]:
    """A gate's approvers, and the settings that cannot be enforced. Those still load for a dry run."""
    given = fields.given.get("approvers") or []
    listed = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, str | int) and not isinstance(name, bool) and str(name).strip() for name in listed):
        raise fields.fault("approvers", f'"approvers" must be a list of names, but is {brief(given, 60)}.')
    names = {str(name).strip().casefold(): str(name).strip() for name in listed}
    found = Panel(tuple(names.values()), max(1, fields.number("quorum", 0, 1)))
    is_out_of_reach = found.quorum > max(1, len(names))
    return found, (Restriction("quorum", fields.at("quorum")),) if is_out_of_reach else ()


def notices(top: Fields) -> Notices | None:
    for key, section in top.given.items():
        if key != "notices" and isinstance(section, dict) and "urls_env" in section:
            raise top.fault(key, f'unknown key "{key}".', next_step='Did you mean "notices"?')
    if top.given.get("notices") is None:
        return None
    fields = top.section("notices")
    fields.only(("urls_env", "link"))
    if not (variable := fields.needed("urls_env").strip()).isidentifier():
        cause = '"urls_env" takes the name of an environment variable.'
        raise fields.fault("urls_env", cause, next_step="Put the URLs into that variable, since they are secrets")
    if (link := fields.word("link")) and not _is_plain_address(link):
        cause = '"link" must be the address of the inbox, such as https://inbox.example.com.'
        raise fields.fault("link", cause, next_step="Leave out any token or password")
    return Notices(variable, link)


def _is_plain_address(link: str) -> bool:
    try:
        parts = urlsplit(link)
    except ValueError:
        return False
    is_bare = not (parts.fragment or parts.query or parts.username)
    return parts.scheme in ("http", "https") and bool(parts.hostname) and is_bare
