"""The directive language of the stand-in model, the same in every dialect.

The newest directive in the last user text picks the reply:

    PING-n                    ECHO-n
    SAY: text                 that text
    RECALL                    SEEN: and every directive that came before, in a recap too
    RUN: cmd                  a shell call, then "DONE: <tool output>"
    ESCALATE: cmd             the same, asking to leave the sandbox (Codex)
    WRITE: path               a call that writes "written\\n", then DONE
    READ: path                a call that reads the file, then DONE
    TOOL: name {json}         a call of any tool, then DONE
    USE: name {json}          the same for an MCP tool, whatever prefix the CLI gives its name
    TOOLS: [[name, {}], ...]  those calls, one a step, then DONE
    PARALLEL: [[name, {}]]    those calls in one step, then DONE
    CODE: js                  a call of the JavaScript tool (Codex), then DONE
    ASK                       a multiple-choice question, then DONE
    LOOP                      shell calls without end
    FAIL: status              that HTTP error, on every attempt
    SLOW: n                   a text delta a second, for n seconds
    HOLD: name                "held ", and "name" once the test calls `release(name)`
    BIG: n                    n characters
    EMPTY                     a well-formed reply with no content

Calls are made even when the tool was not offered, to show whether a restriction is enforced.
"""

import json
import re
import uuid
from dataclasses import dataclass, field

from tests.standins import codex

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10  # of every reply
DIRECTIVE = re.compile(
    r"\bPING-\w+|\b(?:RECALL|ASK|LOOP|EMPTY)\b"
    r"|\b(?:SAY|RUN|ESCALATE|WRITE|READ|TOOLS?|USE|PARALLEL|CODE|FAIL|SLOW|HOLD|BIG): [^\n]+"
)
# Context that CLIs add in the user's role.
INJECTED = (
    *("<system-reminder>", "<system_reminder>", "<environment_context>", "<turn_aborted>"),
    *("# AGENTS.md", "[Image: source:", "[Request interrupted", "<image", "</image"),
)


@dataclass
class Request:
    """What a request says, whichever API carried it."""

    dialect: str  # anthropic, responses, chat or gemini
    body: dict
    headers: dict = field(default_factory=dict)
    model: str = ""
    system: str = ""
    tools: dict = field(default_factory=dict)  # name -> the schema of its arguments
    user_texts: list = field(default_factory=list)
    tool_results: list = field(default_factory=list)  # since the last user text
    images: int = 0

    @property
    def prompt(self):
        return self.user_texts[-1] if self.user_texts else ""

    def add_user(self, text):
        if text.strip() and not text.lstrip().startswith(INJECTED):
            self.user_texts.append(text)
            self.tool_results.clear()


@dataclass
class Call:
    name: str
    arguments: dict | str  # a string is sent as it is, valid JSON or not
    id: str = field(default_factory=lambda: new_id("call"))

    @property
    def json(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Reply:
    text: str | list = ""  # a list gives the deltas
    calls: list = field(default_factory=list)
    status: int = 200
    retry_after: float | None = None
    error: dict = field(default_factory=dict)  # overrides fields of the error object
    delay: float = 0  # seconds after each delta
    hold: str | None = None  # waits after the first delta for `release(hold)`
    stop: str | None = None  # the dialect's own stop reason, in place of the usual one
    usage: bool = True

    @property
    def chunks(self):
        if isinstance(self.text, list):
            return self.text
        half = len(self.text) // 2
        return [chunk for chunk in (self.text[:half], self.text[half:]) if chunk]


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:16]}"


def text_of(content):
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""


def follow(request, directive=None):
    """The reply to the request's own directive, or to the one given."""
    found = DIRECTIVE.findall(directive or request.prompt)
    if not found:
        return Reply(f"GOT {len(request.prompt)} chars: {request.prompt[-80:]}")
    verb, _, argument = found[-1].strip().partition(": ")
    match verb:
        case _ if verb.startswith("PING-"):
            return Reply(verb.replace("PING", "ECHO", 1))
        case "SAY":
            return Reply(argument)
        case "RECALL":
            earlier = DIRECTIVE.findall("\n".join(request.user_texts))[:-1]
            return Reply("SEEN: " + json.dumps(earlier))
        case "EMPTY":
            return Reply()
        case "FAIL":
            return Reply(status=_number(argument))
        case "SLOW":
            return Reply([f"tick{i} " for i in range(_number(argument))], delay=1)
        case "HOLD":
            return Reply(["held ", argument], hold=argument)
        case "BIG":
            return Reply("x" * _number(argument))
        case "LOOP":
            return Reply(calls=[_call(request, "RUN", "echo again")])
    if verb in ("TOOLS", "PARALLEL"):
        calls = [Call(*each) for each in json.JSONDecoder().raw_decode(argument)[0]]
    else:
        calls = [_call(request, verb, argument)]
    if left := calls[len(request.tool_results) :]:
        return Reply(calls=left if verb == "PARALLEL" else left[:1])
    return Reply("DONE: " + " | ".join(result[:600] for result in request.tool_results))


def _number(text):
    return int(re.match(r"\d+", text)[0])


def _call(request, verb, argument):
    if verb == "TOOL":
        name, _, arguments = argument.partition(" ")
        return Call(name, arguments or {})
    if codex.sent(request):
        return Call(*codex.call(request, verb, argument))
    if verb == "USE":
        name, _, arguments = argument.partition(" ")
        return Call(listed_as(request, name), arguments or {})
    if verb == "ASK":
        options = [{"label": colour, "description": f"Use {colour}"} for colour in ("Red", "Blue")]
        question = {"question": "Which colour?", "header": "Colour", "options": options}
        return Call("AskUserQuestion", {"questions": [{**question, "multiSelect": False}]})
    return _named_call(request, verb if verb in _TOOLS else "RUN", argument)


def listed_as(request, name):
    """The name under which the request offers an MCP tool, or else the name as it is."""
    prefixed = re.compile(rf"threadhand[\W_]+{re.escape(name)}$")
    return next(filter(prefixed.search, request.tools), name)


# Each family's name for the tool: Claude Code, Gemini, Copilot, and OpenCode with our own.
_TOOLS = {
    "RUN": ("Bash", "run_shell_command", "bash", "bash"),
    "WRITE": ("Write", "write_file", "create", "write"),
    "READ": ("Read", "read_file", "view", "read"),
}


def _named_call(request, verb, argument):
    offered = request.tools
    if request.dialect == "gemini":
        family = 1
    elif "view" in offered or "create" in offered:
        family = 2
    else:
        family = 0 if request.dialect == "anthropic" and "read" not in offered else 3
    name = _TOOLS[verb][family]
    known = (offered.get(name) or offered.get(_TOOLS["READ"][family]) or {}).get("properties", {})
    if verb == "RUN":
        described = name not in offered or "description" in known
        return Call(name, {"command": argument} | ({"description": "A test"} if described else {}))
    usual = ("file_path", "file_path", "path", "filePath")[family]
    path = next((key for key in (usual, "file_path", "path") if key in known), usual)
    content = {"file_text" if family == 2 else "content": "written\n"} if verb == "WRITE" else {}
    return Call(name, {path: argument, **content})
