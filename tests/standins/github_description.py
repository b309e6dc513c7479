"""Checks the stand-in's answers, and our requests, against GitHub's OpenAPI description."""

import json
from functools import cache

from jsonschema import Draft4Validator

from tests.programs import TOOLS, missing

_FILE = TOOLS / "github-api/description.json"
_ANY_ERROR = {"$ref": "#/components/schemas/basic-error"}


@cache
def load_description():
    if not _FILE.exists():
        missing("GitHub's OpenAPI description is not installed: `make tools` needs npm")
    return Description(json.loads(_FILE.read_text()))


class Description:
    def __init__(self, document):
        self._document = _as_json_schema(document)
        self._validator = Draft4Validator(self._document)

    def faults(self, call, answer):
        """Each way in which a request to the stand-in, or its answer, is not as described."""
        if call.template is None:  # a rate limit refuses a request without a look at it
            return [] if answer.status == 403 else [f"There is no {call.method} {call.path}"]
        operation = self._document["paths"][call.template][call.method.lower()]
        faults = [*self._in_request(operation, call), *self._in_answer(operation, answer)]
        return [f"{call.method} {call.template}: {fault}" for fault in faults]

    def _in_request(self, operation, call):
        parameters = [self._resolved(each) for each in operation.get("parameters", [])]
        schemas = {each["name"]: each["schema"] for each in parameters if each["in"] == "query"}
        for name, value in call.query.items():
            if name not in schemas:
                yield f"it has no parameter {name}"
            elif schemas[name].get("type") == "integer":
                yield from self._mismatches(schemas[name], int(value))
            else:
                yield from self._mismatches(schemas[name], value)
        if call.body is not None:
            yield from self._mismatches(_schema_of(operation["requestBody"]), call.body)

    def _in_answer(self, operation, answer):
        response = self._resolved(operation["responses"].get(str(answer.status), {}))
        if "content" in response:
            yield from self._mismatches(_schema_of(response), answer.body)
        elif answer.status in (403, 404):  # any endpoint can give these, and few say so
            yield from self._mismatches(_ANY_ERROR, answer.body)
        elif not response:
            yield f"it never answers {answer.status}"

    def _mismatches(self, schema, value):
        for error in self._validator.evolve(schema=schema).iter_errors(value):
            yield f"{error.json_path}: {error.message[-200:]}"

    def _resolved(self, node):
        if "$ref" not in node:
            return node
        _, _, kind, name = node["$ref"].split("/")
        return self._document["components"][kind][name]


def _schema_of(message):
    return message["content"]["application/json"]["schema"]


def _as_json_schema(node):
    """OpenAPI 3.0 has its own way to allow null. We also forbid fields that are not described."""
    if isinstance(node, list):
        return [_as_json_schema(each) for each in node]
    if not isinstance(node, dict):
        return node
    schema = {key: _as_json_schema(value) for key, value in node.items()}
    if schema.get("type") == "object" and "properties" in schema:
        schema.setdefault("additionalProperties", False)
    if schema.get("nullable") is True:
        if "type" in schema:
            schema["type"] = [schema["type"], "null"]
        if "enum" in schema:
            schema["enum"] = [*schema["enum"], None]
    return schema
