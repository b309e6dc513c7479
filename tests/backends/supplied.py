"""Tools for a test to supply to an agent."""

from backends.toolbox import SuppliedTool, ToolListing, ToolOutput

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


class Notebook:
    """One tool, which keeps the texts that it is given. `USE: notes__save {...}` calls it."""

    full_name = "mcp__notes__save"

    def __init__(self, name="notes__save"):
        self.saved = []
        listing = ToolListing(name=name, description="Saves a note.", schema=SCHEMA)
        self.tools = (SuppliedTool(listing=listing, full_name=self.full_name, run=self._run),)

    def save(self, text):
        """The directive that has the stand-in model call it."""
        return f'USE: {self.tools[0].listing.name} {{"text": "{text}"}}'

    async def _run(self, arguments):
        self.saved.append(arguments["text"])
        return ToolOutput(f"saved-{len(self.saved)}")
