"""The forms of JSON Schema that OpenAI takes."""

import pytest
from jsonschema import Draft202012Validator

from llmcore_providers._toolkit.schemas import object_root
from llmcore_providers.families.gpt.schema import strict_schema, with_array_items

TEXT = {"type": "string"}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def closed(**properties):
    return record(**properties) | {"additionalProperties": False}


def nested(depth):
    return record(inner=nested(depth - 1)) if depth else TEXT


@pytest.mark.parametrize(
    ("given", "strict"),
    [
        (record(type=TEXT, oneOf=TEXT), closed(type=TEXT, oneOf=TEXT)),
        ({"oneOf": [record(a=TEXT), TEXT]}, {"anyOf": [closed(a=TEXT), TEXT]}),
        ({"allOf": [TEXT], "title": "A"}, TEXT | {"title": "A"}),
        ({"$ref": "#", "description": "The next."}, {"$ref": "#"}),
        ({"enum": ["a", None]}, {"enum": ["a", None], "type": ["string", "null"]}),
        (TEXT | {"format": "date", "pattern": "^2"}, TEXT | {"format": "date", "pattern": "^2"}),
        (TEXT | {"format": "uri", "description": "Link."}, TEXT | {"description": 'Link. {"format":"uri"}'}),
        (TEXT | {"pattern": "(?!a)"}, TEXT | {"description": '{"pattern":"(?!a)"}'}),
    ],
)
def test_strict_forms(given, strict):
    converted = strict_schema(record(value=given))
    assert converted == closed(value=strict)
    assert strict_schema(converted) == converted


@pytest.mark.parametrize(
    "optional",
    [{"type": ["string", "null"]}, {"anyOf": [TEXT, {"type": "null"}]}, TEXT | {"default": ""}, {"type": "array"}],
)
def test_a_property_that_can_say_nothing_becomes_required(optional):
    schema = {"type": "object", "properties": {"a": optional | ({"items": TEXT} if "array" in str(optional) else {})}}
    assert strict_schema(schema)["required"] == ["a"]


@pytest.mark.parametrize(
    "inner",
    [
        {},
        True,
        {"type": "object"},
        {"type": "array"},
        {"type": "object", "properties": {"optional": TEXT}},
        {"type": "object", "additionalProperties": TEXT},
        {"type": "array", "prefixItems": [TEXT], "items": False},
        {"allOf": [record(a=TEXT), record(b=TEXT)]},
        {"$ref": "#/$defs/Missing"},
        {"enum": list(range(1001))},
        nested(10),
    ],
)
def test_no_strict_form(inner):
    assert strict_schema(record(value=inner)) is None


def test_a_reference_at_the_root_is_resolved():
    node = record(next={"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]})
    strict = closed(**node["properties"])
    assert strict_schema({"$ref": "#/$defs/Node", "$defs": {"Node": node}}) == strict | {"$defs": {"Node": strict}}


def test_a_root_union_admits_every_branch():
    circle, square = record(kind={"const": "circle"}, radius=TEXT), record(kind={"const": "square"}, side=TEXT)
    flat = object_root({"oneOf": [{"$ref": "#/$defs/Circle"}, square], "$defs": {"Circle": circle}})
    valid = Draft202012Validator(flat).is_valid
    assert (flat["type"], flat["required"], "oneOf" in flat) == ("object", ["kind"], False)
    assert valid({"kind": "circle", "radius": "1"})
    assert valid({"kind": "square", "side": "1"})
    assert not valid({"kind": "line"})
    assert object_root(flat) is flat


def test_a_root_intersection_requires_everything():
    assert object_root({"allOf": [record(a=TEXT), record(b=TEXT)]}) == record(a=TEXT, b=TEXT)


def test_a_root_that_refers_to_itself_ends():
    loop = {"anyOf": [{"$ref": "#/$defs/Loop"}, record(a=TEXT)]}
    assert object_root(loop | {"$defs": {"Loop": loop}})["properties"] == {"a": TEXT}


def test_arrays_gain_items_at_any_depth():
    array = {"type": ["array", "null"]}
    assert with_array_items(record(a={"anyOf": [array]})) == record(a={"anyOf": [array | {"items": {}}]})
