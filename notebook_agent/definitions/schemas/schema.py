"""Both schema forms become one JSON Schema that can judge a value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, clean, dumps, lookup
from notebook_agent.base.wording import did_you_mean, shorten, suggest
from notebook_agent.definitions.schemas import jsonschema_import, labels, patterns, quick_fit, reply_json, schema_errors

_SHORT_TYPES = {"int": "integer", "float": "number", "bool": "boolean", "str": "string", "list": "array"}
_SHORT_TYPES |= {name: name for name in (*_SHORT_TYPES.values(), "object")}
_SHORT_KEYS = ("type", "min", "max", "enum", "enum_from", "description")
_BOUNDS = {"integer": "imum", "number": "imum", "string": "Length", "array": "Items"}

_MAPS = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
_NESTED = set(
    "items prefixItems additionalItems contains additionalProperties propertyNames unevaluatedItems "
    "unevaluatedProperties allOf anyOf oneOf not if then else contentSchema".split()
)
_PROSE = {"title", "description", "$comment", "examples"}
_KEYWORDS = _MAPS | _NESTED | _PROSE | set(
    "$schema $id id $ref $anchor $dynamicRef $dynamicAnchor $vocabulary type enum const multipleOf maximum "
    "exclusiveMaximum minimum exclusiveMinimum maxLength minLength pattern maxItems minItems uniqueItems "
    "maxContains minContains maxProperties minProperties required dependentRequired dependencies format "
    "contentEncoding contentMediaType default deprecated readOnly writeOnly discriminator enum_from".split()
)  # fmt: skip
_ALL_MAPS = _MAPS | {"dependencies"}  # Pinned contracts hold `dependencies` as written, so `behaviour` skips it.
_NEEDS = {  # Each of these does nothing without one of its partners.
    "additionalItems": ("items", "prefixItems"),
    "then": ("if",),
    "else": ("if",),
    "minContains": ("contains",),
    "maxContains": ("contains",),
}


class Schema:
    def __init__(self, json: Data, *, checks_formats: bool = True) -> None:
        self.json = json
        self._checks_formats = checks_formats  # Pydantic checks the formats of type hints, by its own rules.

    def part(self, name: str) -> Schema:
        """The schema of one of its properties."""
        rule = self.json["properties"][name]
        shared = {key: value for key, value in self.json.items() if key in ("$defs", "definitions")}
        return Schema((rule if isinstance(rule, dict) else {}) | shared, checks_formats=False)

    @property
    def choices(self) -> list[Any]:
        """The values of its `enum`, also where pydantic has put that behind a reference."""
        reference = self.json.get("$ref", "").removeprefix("#/").replace("/", ".")
        rule = lookup(self.json, reference) if reference else self.json
        return list(rule.get("enum", [])) if isinstance(rule, dict) else []

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The names that its `enum_from`s take their values from. Until it is `filled`, they allow any value."""
        return tuple(dict.fromkeys(node["enum_from"] for node in _nodes(self.json) if "enum_from" in node))

    def filled(self, scope: Data) -> Schema:
        """Return the schema with an `enum` in the place of each `enum_from`. Raises Unfit."""
        return self.with_enums({name: labels.from_data(name, scope) for name in self.sources})

    def partly_filled(self, scope: Data) -> Schema:
        """Like `filled`, but an `enum_from` stays if the scope has no labels for it."""
        enums = {}
        for name in self.sources:
            with suppress(Unfit):
                enums[name] = labels.from_data(name, scope)
        return self.with_enums(enums)

    def with_enums(self, enums: dict[str, list[Any]]) -> Schema:
        """Return the schema with these values for the `enum_from`s of these names."""

        def fill(node: Data) -> Data:
            if node.get("enum_from") not in enums:
                return node
            return {key: node[key] for key in node if key != "enum_from"} | {"enum": enums[node["enum_from"]]}

        return Schema(rewrite(self.json, fill, _ALL_MAPS), checks_formats=self._checks_formats) if enums else self

    @classmethod
    def parse(cls, given: Any) -> Schema:
        """Read what a user wrote, in either form."""
        if not isinstance(given, dict):
            raise Unfit("it must be a mapping, such as: score: {type: int, min: 1, max: 5}, or a pydantic model")
        given = clean(labels.listed(given))
        if not _is_full(given) or (given and given.keys() <= _PROSE):  # Prose alone would accept anything.
            fields = {name: _short_field(name, rule) for name, rule in given.items()}
            given = {"type": "object", "properties": fields, "required": list(fields)}
        return cls.parse_full(given)

    @classmethod
    def parse_full(cls, given: Data) -> Schema:
        from notebook_agent.definitions.schemas import schema_validator

        schema = cls(rewrite(given, _vetted, _ALL_MAPS))
        try:
            schema_validator.draft_of(given).check_schema(schema.json, format_checker=None)
        except jsonschema_import.jsonschema().SchemaError as error:
            place = ".".join(map(str, error.absolute_path))
            advice = _newer_form(error.absolute_path[-1], error.instance) if error.absolute_path else ""
            raise Unfit(f"not a valid JSON Schema at {place}: {advice or shorten(error.message)}") from None
        _check_patterns(schema.json)
        return schema

    @cached_property
    def _validator(self) -> Any:
        import referencing

        from notebook_agent.definitions.schemas import schema_validator

        kind = schema_validator.strict(schema_validator.draft_of(self.json), self._checks_formats)
        # At each $schema that it meets, jsonschema would go back to its own validator.
        bare = rewrite(self.json, lambda node: {key: node[key] for key in node if key != "$schema"}, _ALL_MAPS)
        return kind(bare, registry=referencing.Registry())  # An empty registry fetches nothing.

    @cached_property
    def _plainly_fits(self) -> quick_fit.Fits:
        return quick_fit.compiled(self.json)

    def value_in(self, reply: str) -> Any:
        """Return the JSON value in a model's reply, which may not fit yet. Raises Unfit if there is not exactly one."""
        return reply_json.extract(reply, wants_object=self.json.get("type") == "object")

    def faults(self, value: Any, *, may_quote: bool = True) -> list[str]:
        """A sentence for each way in which the value does not fit."""
        if self._plainly_fits(value):
            return []
        from referencing.exceptions import Unresolvable

        try:
            explain = schema_errors.explain if may_quote else schema_errors.broken_rules
            return explain(self._validator.iter_errors(value))
        except Unresolvable as error:
            return [f"the schema's $ref {error.ref} points at nothing"]
        except (AttributeError, TypeError):
            return ["the schema's $ref points at something that is not a schema"]
        except RecursionError:
            return ["the schema's $ref refers to itself without end"]

    def respelt(self, value: Any) -> Any:
        """The value, with each string that misses one enum or const member only by its case spelt as that member."""
        from referencing.exceptions import Unresolvable

        done: set[schema_errors.Path] = set()
        while True:  # A corrected tag can bring an if/then rule into play, with enums of its own.
            try:
                found = schema_errors.respellings(self._validator.iter_errors(value))
            except (Unresolvable, AttributeError, TypeError, RecursionError):
                return value  # `faults` reports the broken $ref.
            spellings = Counter(path for path, _ in found)
            new = {path: text for path, text in found if spellings[path] == 1 and path not in done}
            if not new:
                return value
            value = _with_strings(value, new)
            done.update(new)

    def behaviour(self) -> Data:
        """The schema without its prose, which may be reworded freely."""

        models = self.json.get("$defs", {})

        def bare(node: Data, within: tuple[str, ...] = ()) -> Data:
            name = str(node.get("$ref", "")).removeprefix("#/$defs/")
            kept = {key: rule for key, rule in node.items() if key not in (*_PROSE, "$defs")}
            if name in within:
                return kept | {"$ref": within.index(name)}
            if isinstance(models.get(name), dict) and len(within) < 8:  # Written out, since its name means nothing.
                del kept["$ref"]
                return dict(rewrite(models[name], lambda inner: bare(inner, (*within, name)))) | kept
            return kept

        def ordered(node: Data) -> Data:
            lists = [key for key in ("required", "enum", "anyOf", "type") if type(node.get(key)) is list]
            return node | {key: sorted(node[key], key=lambda item: dumps(item, sort_keys=True)) for key in lists}

        return dict(rewrite(rewrite(self.json, bare), ordered))


def rewrite(schema: Any, change: Callable[[Data], Data], maps: set[str] = _MAPS) -> Any:
    """Apply `change` to the schema and to each schema inside it, and never to a field's name or a constant."""
    if isinstance(schema, list):
        return [rewrite(item, change, maps) for item in schema]
    if not isinstance(schema, dict):
        return schema
    node = dict(change(schema))
    for key, rule in node.items():
        if key in maps and isinstance(rule, dict):
            node[key] = {name: rewrite(inner, change, maps) for name, inner in rule.items()}
        elif key in _NESTED:
            node[key] = rewrite(rule, change, maps)
    return node


def _with_strings(value: Any, strings: dict[schema_errors.Path, str], at: schema_errors.Path = ()) -> Any:
    if isinstance(value, dict):
        return {key: _with_strings(item, strings, (*at, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_strings(item, strings, (*at, index)) for index, item in enumerate(value)]
    return strings.get(at, value) if isinstance(value, str) else value


def _is_full(given: Data) -> bool:
    if not given or any(key.startswith("$") for key in given):
        return True
    if any(key in _KEYWORDS and not isinstance(rule, dict) for key, rule in given.items()):
        return True
    fields = given.get("properties")
    return isinstance(fields, dict) and bool(fields) and all(isinstance(rule, dict) for rule in fields.values())


def _vetted(node: Data) -> Data:
    # JSON Schema ignores a keyword that it does not know, so a misspelt one would switch its check off.
    for key, rule in node.items():
        if key not in _KEYWORDS and not key.startswith("x-"):
            hint = did_you_mean({"min": "minimum", "max": "maximum"}.get(key, key), sorted(_KEYWORDS))
            raise Unfit(f'"{key}" is not a JSON Schema keyword.{hint or " Fields go under properties"}')
        if key in ("$ref", "$dynamicRef") and not str(rule).startswith("#"):
            raise Unfit(f"the $ref {rule} is outside this schema and is never fetched. Copy it under $defs")
        if key == "enum_from" and not (isinstance(rule, str) and rule.strip() and "{" not in rule):
            raise Unfit("enum_from takes the name of a list, as in enum_from: themes")
        if key == "enum_from" and ("enum" in node or node.get("type") in ("array", "object")):
            raise Unfit("enum_from is for one value that has no enum. For a list, put it under items")
        if key in _NEEDS and not node.keys() & _NEEDS[key]:
            raise Unfit(f'"{key}" does nothing without "{_NEEDS[key][0]}" beside it. Add that, or remove "{key}"')
    return node


def _newer_form(keyword: str | int, rule: Any) -> str:
    """Advice on a keyword that is written as an older draft had it."""
    if keyword == "items" and isinstance(rule, list):
        return "a list under items is the form of draft 7. Rename it to prefixItems"
    if keyword in ("exclusiveMinimum", "exclusiveMaximum") and isinstance(rule, bool):
        return f"true or false is the form of draft 4. Give the bound itself, as in {keyword}: 10"
    return ""


def _nodes(schema: Data) -> list[Data]:
    """Return the schema, and each schema inside it."""
    nodes: list[Data] = []

    def collect(node: Data) -> Data:
        nodes.append(node)
        return node

    rewrite(schema, collect, _ALL_MAPS)
    return nodes


def _check_patterns(schema: Data) -> None:
    nodes = _nodes(schema)
    of_keys = [pattern for node in nodes for pattern in node.get("patternProperties", {})]
    for pattern in (*of_keys, *(node["pattern"] for node in nodes if isinstance(node.get("pattern"), str))):
        patterns.matcher(pattern)
    if any("unevaluatedProperties" in node for node in nodes) and not all(map(patterns.is_python, of_keys)):
        raise Unfit("unevaluatedProperties needs patternProperties that Python can read. Use additionalProperties")


def _short_field(name: str, rule: Any) -> Data:
    if not isinstance(rule, dict) or not rule.keys() & {"type", "enum", "enum_from"}:
        raise Unfit(f'field "{name}" needs a type, as in: {name}: {{type: string}}')
    for key in rule:
        if key not in _SHORT_KEYS:
            hint = suggest(key, _SHORT_KEYS)
            raise Unfit(f'field "{name}" has the unknown key "{key}".{hint} For more, write a full JSON Schema')
    field = {key: rule[key] for key in ("description", "enum", "enum_from") if key in rule}
    if "type" in rule:
        if (kind := _SHORT_TYPES.get(str(rule["type"]).strip().lower())) is None:
            hint = suggest(rule["type"], ("int", "number", "bool", "string"))
            raise Unfit(f'field "{name}" has the unknown type "{rule["type"]}".{hint}')
        field = {"type": kind} | field
    if field.get("type") == "array" and "enum_from" in field:
        field["items"] = {"enum_from": field.pop("enum_from")}
    for bound in ("min", "max"):
        if bound in rule:
            if type(rule[bound]) not in (int, float) or field.get("type") not in _BOUNDS:
                raise Unfit(f'field "{name}": {bound} takes a number, on a field of type int, number, string or list')
            field[bound + _BOUNDS[field["type"]]] = rule[bound]
    if "min" in rule and "max" in rule and rule["min"] > rule["max"]:
        raise Unfit(f'field "{name}": min is above max, so nothing could fit')
    if "enum" in rule and not (isinstance(rule["enum"], list) and rule["enum"]):
        raise Unfit(f'field "{name}": enum takes a list, as in: enum: [low, high]')
    return field
