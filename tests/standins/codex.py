"""What is Codex's own in the Responses API: its tools, and how its models call them."""


def sent(request):
    headers = {name.lower() for name in request.headers}
    return request.dialect == "responses" and "originator" in headers


def read(request):
    """Add what only Codex puts in a request."""


def call(request, verb, argument):
    """The name and arguments of the call that carries out a directive."""
    if verb == "ASK":
        options = [{"label": colour, "description": f"Use {colour}"} for colour in ("Red", "Blue")]
        question = {"question": "Which colour?", "header": "Colour", "options": options}
        return "request_user_input", {"questions": [{**question, "id": "colour"}]}
    if verb == "CODE":
        return "exec", argument
    patch = f"*** Begin Patch\n*** Add File: {argument}\n+written\n*** End Patch\n"
    command = {"WRITE": f"apply_patch <<'EOF'\n{patch}EOF", "READ": f"cat {argument}"}
    arguments = {"cmd": command.get(verb, argument)}
    if verb == "ESCALATE":
        arguments |= {"sandbox_permissions": "require_escalated", "justification": "May I?"}
    return "exec_command", arguments


def call_item(call):
    if call.name == "exec":
        return {"type": "custom_tool_call", "name": call.name, "input": call.json}
    item = {"type": "function_call", "name": call.name, "arguments": call.json}
    if call.name.startswith("mcp__"):
        item["namespace"], _, item["name"] = call.name.rpartition("__")
    return item
