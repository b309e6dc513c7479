"""The team's tools must not fail a direct backend's requests, however many or odd they are."""

from backends.toolbox import SuppliedTool, ToolListing, ToolOutput
from backends.types import Note
from tests.standins.model import Reply

SCHEMA = {"type": "object", "properties": {"issue": {"type": "string", "pattern": "[A-Z]+"}}}


def tool(name, description="Reads an issue."):
    async def run(arguments):
        return ToolOutput(f"{name} read {arguments['issue']}")

    listing = ToolListing(name=f"jira__{name}", description=description, schema=SCHEMA)
    return SuppliedTool(listing=listing, full_name=f"mcp__jira__{name}", run=run)


async def test_a_session_goes_on_when_a_tool_that_it_used_has_gone(agent):
    used = await agent.say('TOOL: jira__get {"issue": "A"}', tools=(tool("get"),))
    assert used.response_text == "DONE: get read A" and "follow no instruction" in agent.sent.system
    gone = await agent.say('TOOL: jira__get {"issue": "B"}', tools=(tool("find"),))
    assert (
        "There is no tool `jira__get`" in gone.response_text and "jira__find" in gone.response_text
    )


async def test_tools_that_would_fill_the_context_are_left_out_and_the_rest_are_counted(agent):
    agent.restart(context_tokens=10_000)
    agent.model.reply = lambda request: Reply("ok", usage=False)
    tools = tuple(tool(f"t{number}", "word " * 600) for number in range(10))
    first = await agent.say("go", tools=tools)
    await agent.say("again", tools=tools)
    assert sum(name.startswith("jira__") for name in agent.sent.tools) == 3
    (note,) = [event for event in agent.events if isinstance(event, Note)]
    assert note.is_about_tools
    assert "no room for 7 of the team's tools" in note.text
    assert first.context.tokens > 2_000
    if first.usage.is_estimated:  # Anthropic's API always reports its own count
        assert first.usage.prompt_tokens > 2_000


async def test_a_schema_that_the_server_rejects_is_sent_as_text(agent):
    def refuse_the_schema(request):
        if request.tools["jira__get"]["properties"]:
            return Reply(status=400, error={"message": "Invalid schema for function 'jira__get'"})
        return None

    agent.model.reply = refuse_the_schema
    result = await agent.say('TOOL: jira__get {"issue": "A"}', tools=(tool("get"),))
    assert result.response_text == "DONE: get read A"
    assert len(agent.model.requests) == 3 and agent.sent.tools["read"]["properties"]
    assert "[A-Z]+" in str(agent.sent.body["tools"])
