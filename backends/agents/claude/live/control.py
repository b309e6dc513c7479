"""The records in which we and Claude Code ask things of each other, outside the conversation."""

import uuid

from backends.cli.records import Json


def control_request(request: Json) -> Json:
    """The record that carries one of our requests, under a new `request_id`."""
    return {"type": "control_request", "request_id": uuid.uuid4().hex, "request": request}


def control_response(request_record: Json, response: Json) -> Json:
    """The record that answers one of Claude Code's requests."""
    body = {"subtype": "success", "request_id": request_record["request_id"], "response": response}
    return {"type": "control_response", "response": body}
