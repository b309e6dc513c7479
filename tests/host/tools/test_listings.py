"""The names, schemas and results that a model is given."""

import base64
import json
import re

import pytest
from jsonschema import Draft202012Validator

from backends.toolbox import MAX_NAME_CHARS
from backends.tools.calls import MAX_OUTPUT, ToolError
from gateway.host.tools.listings import offered_tools, well_formed_tool
from gateway.host.tools.results import MAX_IMAGES, output_of
from gateway.host.tools.schemas import portable_schema
from gateway.masking import Masker

SECRET = "k3y-of-the-tracker-771"
MASKER = Masker([SECRET])
STRING = {"type": "string"}
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n...").decode()


def offered(*tools, server="jira"):
    return offered_tools(server, list(map(well_formed_tool, tools)), MASKER)


def text(content):
    return {"type": "text", "text": content}


@pytest.mark.parametrize("server", ["jira", "awslabs.aws-documentation-mcp-server"])
def test_names_are_safe_unique_and_short(server):
    names = ["a.b", "a_b", "a/b", "größe", "two\nlines", "x" * 60 + "1", "x" * 60 + "2", "a_b"]
    tools = offered(*({"name": name} for name in names), server=server)
    assert {tool.name for tool in tools} == set(names)
    assert len({tool.listing.name for tool in tools}) == len(tools) == len(set(names))
    for tool in tools:
        assert re.fullmatch(rf"[A-Za-z0-9_-]{{1,{MAX_NAME_CHARS}}}", tool.listing.name)
        assert tool.full_name == f"mcp__{server}__" + tool.name.replace("\n", "_")


def test_descriptions_are_bounded_and_masked():
    schema = {"properties": {"key": {"default": SECRET}}}
    (tool,) = offered({"name": "a", "description": SECRET + "x" * 9_000, "inputSchema": schema})
    assert SECRET not in repr(tool) and len(tool.listing.description) < 2_100


@pytest.mark.parametrize(
    ("written", "portable"),
    [
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": "array", "items": [STRING]}, {"type": "array", "items": {}}),
        ({"type": "str", "required": True, "description": "d"}, {"description": "d"}),
        ({"type": "number", "exclusiveMinimum": True}, {"type": "number"}),
        ({"type": "string", "pattern": r"\p{L}+", "enum": []}, STRING),
        ({"$ref": "#/$defs/name", "title": "t"}, STRING | {"title": "t"}),
        ({"$ref": "#/$defs/gone"}, {}),
        ({"$ref": "#/$defs/tree"}, {"type": "array", "items": {}}),
    ],
)
def test_an_argument_that_an_api_would_refuse_is_mended(written, portable):
    definitions = {"name": STRING, "tree": {"type": "array", "items": {"$ref": "#/$defs/tree"}}}
    schema = portable_schema({"properties": {"a": written}, "$defs": definitions})
    assert schema == {"type": "object", "properties": {"a": portable}}
    Draft202012Validator.check_schema(schema)


def test_alternatives_at_the_top_become_optional_arguments():
    choices = [{"properties": {name: STRING}, "required": [name]} for name in ("id", "url")]
    assert portable_schema({"oneOf": choices}) == {
        "type": "object",
        "properties": {"id": STRING, "url": STRING},
    }


def _multiplying(levels):
    definitions = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 9} for n in range(levels)}
    return {"properties": {"filter": {"$ref": "#/$defs/0"}}, "$defs": definitions}


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"$filter": STRING}},
        {"properties": {"filter": {"enum": list(map(str, range(9_000)))}}},
        _multiplying(30),
    ],
)
def test_a_schema_that_cannot_be_mended_moves_into_the_description(schema):
    (tool,) = offered({"name": "a", "inputSchema": schema})
    assert tool.listing.schema["properties"] == {}
    assert "filter" in tool.listing.description and len(tool.listing.description) < 5_000


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ({"type": "audio", "data": "", "mimeType": "audio/wav"}, "type audio was left out"),
        ({"type": "image", "data": "AAAA"}, "not a PNG"),
        ({"type": "image", "data": "A"}, "not valid base64"),
        ({"type": "resource", "resource": {"uri": "a://b", "text": "hi"}}, "a://b]\nhi"),
        ({"type": "resource", "resource": {"uri": "a://b", "blob": "aGk="}}, "a://b]\nhi"),
        ({"type": "resource", "resource": {"uri": "a://b", "blob": "/w=="}}, "Binary data"),
        ({"type": "resource_link", "uri": "a://b", "name": "b"}, "A link to b: a://b"),
    ],
)
def test_each_kind_of_content_becomes_text(block, words):
    output = output_of({"content": [block]}, MASKER)
    assert words in output.text and not output.images


def test_images_are_limited():
    output = output_of({"content": [{"type": "image", "data": PNG}] * 9}, MASKER)
    assert len(output.images) == MAX_IMAGES and "left out" in output.text


def test_structured_content_is_given_once():
    data = {"open": 3}
    repeated = {"content": [text(json.dumps(data, indent=1))], "structuredContent": data}
    assert output_of(repeated, MASKER).text.count("open") == 1
    summarised = {"content": [text("Found.")], "structuredContent": data}
    assert output_of(summarised, MASKER).text == 'Found.\n\n{"open": 3}'


@pytest.mark.parametrize("shift", range(0, len(SECRET), 5))
def test_a_huge_result_is_cut_without_showing_part_of_a_secret(shift):
    output = output_of({"content": [text(" " * shift + f"{SECRET} " * 50_000)]}, MASKER)
    assert len(output.text) <= MAX_OUTPUT and "left out" in output.text
    assert SECRET[:4] not in output.text and SECRET[-4:] not in output.text


def test_an_error_result_fails_the_call():
    with pytest.raises(ToolError, match=r"^bad \[secret\]$"):
        output_of({"content": [text(f"bad {SECRET}")], "isError": True}, MASKER)
