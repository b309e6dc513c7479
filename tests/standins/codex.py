"""What is Codex's own in the Responses API: its tools, and how its models call them.

The default model runs commands and patches from JavaScript, through the one tool `exec`. Older
models call them directly. A tool in a namespace is named `namespace.tool` here.
"""

import json
import re

DOOR = "mcp__threadhand_door"  # the namespace of the tools that a host supplies
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_FREEFORM_TOOLS = ("exec", "apply_patch")
_STILL_RUNNING = re.compile(r"Script running with cell ID (\w+)")
_COLOURS = ("Red", "Blue")


def sent(request):
    return request.dialect == "responses" and "originator" in _header_names(request)


def from_subagent(request):
    return "x-openai-subagent" in _header_names(request)


def read(request):
    """Add what only Codex puts in a request: tools among the input, and a sub-agent's task."""
    items = request.body["input"]
    for position, item in enumerate(items):
        if item.get("type") == "additional_tools":
            request.tools.update(_tools(item["tools"]))
        elif task := _agent_message(item, "NEW_TASK"):
            later = items[position:]
            if not any(_is_from_person(each) for each in later):
                request.add_user(task)
                outputs = [each["output"] for each in later if each.get("type") in _OUTPUTS]
                request.tool_results.extend(map(_text, outputs))
    request.tool_results = [each for each in request.tool_results if not _STILL_RUNNING.match(each)]


def reports(request):
    """The final answers that sub-agents have sent since the last user text."""
    found = []
    for item in request.body["input"]:
        if report := _agent_message(item, "FINAL_ANSWER") or _notification(item):
            found.append(report)
        elif _is_from_person(item):
            found.clear()
    return found


def call(request, verb, argument):
    """The name and arguments of the call that carries out a directive."""
    # A script that outlasts its wait, as one does behind a slow approval, has to be asked again.
    if running := _STILL_RUNNING.match(_text(request.body["input"][-1].get("output", ""))):
        return "wait", {"cell_id": running[1]}
    if verb == "CODE":
        return "exec", argument
    if verb == "ASK":
        return _question(request)
    if verb == "USE":
        tool, _, text = argument.partition(" ")
        return f"{DOOR}.{tool.replace('-', '_')}", text or {}
    if verb == "WRITE":
        name = "apply_patch"
        arguments = f"*** Begin Patch\n*** Add File: {argument}\n+written\n*** End Patch\n"
    else:
        name = "exec_command"
        arguments = {"cmd": f"cat {argument}" if verb == "READ" else argument}
    if verb == "ESCALATE":
        arguments |= {"sandbox_permissions": "require_escalated", "justification": "May I?"}
    if "exec" not in request.tools:
        return name, arguments
    script = f"const result = await tools.{name}({json.dumps(arguments)});"
    return "exec", f"{script} text(result.output ?? result);"


def call_item(call):
    if call.name in _FREEFORM_TOOLS:
        return {"type": "custom_tool_call", "name": call.name, "input": call.json}
    item = {"type": "function_call", "name": call.name, "arguments": call.json}
    if "." in call.name:
        item["namespace"], _, item["name"] = call.name.partition(".")
    elif call.name.startswith("mcp__"):
        item["namespace"], _, item["name"] = call.name.rpartition("__")
    return item


def _question(request):
    if "request_user_input_async" in request.tools:
        question = {"title": "Which colour?", "options": list(_COLOURS)}
        return "request_user_input_async", {"questions": [question]}
    options = [{"label": colour, "description": f"Use {colour}"} for colour in _COLOURS]
    question = {"id": "colour", "question": "Which colour?", "header": "Colour", "options": options}
    return "request_user_input", {"questions": [question]}


def _header_names(request):
    return {name.lower() for name in request.headers}


def _tools(namespaces):
    for namespace in namespaces:
        prefix = "" if namespace.get("name") == "functions" else f"{namespace.get('name')}."
        for tool in namespace.get("tools", ()):
            yield prefix + tool["name"], tool.get("parameters", {})


def _agent_message(item, kind):
    """The payload of one agent's message to another, if the item is one of that kind."""
    if item.get("type") != "agent_message":
        return ""
    header, _, payload = _text(item["content"]).partition("Payload:\n")
    return payload.strip() if header.startswith(f"Message Type: {kind}") else ""


def _notification(item):
    """How an older model hears that its sub-agent has ended."""
    text = _text(item["content"]) if item.get("role") == "user" else ""
    return text if text.startswith("<subagent_notification>") else ""


def _is_from_person(item):
    return item.get("role") == "user" and not _text(item["content"]).startswith(("<", "# AGENTS"))


def _text(content):
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text") or part.get("encrypted_content", "") for part in content)
