"""A session's mode, model, effort and other options."""

from __future__ import annotations

from backends.cli.acp.agent import AcpAgent
from backends.cli.acp.opening import OpenedSession
from backends.cli.acp.rpc import AgentError
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import CallError
from backends.types import ErrorKind

# The protocol's categories of options.
_MODE = "mode"
_MODEL = "model"
_EFFORT = "thought_level"

_MAX_VALUES_LISTED = 30


class SessionSettings:
    """Changes a session's settings, and remembers them so that only changes are sent.

    Some agents offer each setting as a config option. Others have one request for the mode and
    one for the model. Where an agent has both, the option is used.
    """

    def __init__(self, agent: AcpAgent, opened: OpenedSession) -> None:
        self._agent = agent
        self._session_id = opened.id
        self._modes: Json = opened.reply.get("modes") or {}
        self._options: list[Json] = opened.reply.get("configOptions") or []
        # Both are by category.
        self._initial_values = _initial_values(self._options, opened.reply.get("models"))
        self._current_values = dict(self._initial_values)

    async def apply_dialect(self, context: LaunchContext) -> None:
        """Sets the mode and the options that the dialect wants for this access."""
        await self._set_mode(context)
        for option_id, value in self._agent.dialect.options(context).items():
            option = self._option_with_id(option_id)
            if option and option.get("currentValue") != value:
                await self._set_option(option_id, value)

    async def choose_model(self, model: str | None, effort: str | None) -> None:
        """Sets the model and the effort. None restores the value that the session opened with."""
        await self._choose(_MODEL, model)
        await self._choose(_EFFORT, effort)

    async def _set_mode(self, context: LaunchContext) -> None:
        option = self._option_in_category(_MODE)
        if option:
            offered = _offered_values(option)
            current = option["currentValue"]
        else:
            offered = [mode["id"] for mode in self._modes.get("availableModes", ())]
            current = self._modes.get("currentModeId")
        wanted = self._agent.dialect.mode(context, offered)
        if wanted is None or wanted == current:
            return
        if wanted not in offered:
            listed = ", ".join(offered) or "none"
            problem = f"The agent has no mode {wanted!r}. It offers: {listed}."
            raise CallError(problem, ErrorKind.FAILED)
        if option:
            await self._set_option(option["id"], wanted)
        else:
            await self._request("session/set_mode", {"modeId": wanted})

    async def _choose(self, category: str, wanted: str | None) -> None:
        value = wanted or self._initial_values.get(category)
        if not value or value == self._current_values.get(category):
            return
        option = self._option_in_category(category)
        # A person's choice is always sent, so that they hear if it is refused. The initial value
        # is sent only while it is on offer, as another model may have other levels of effort.
        if option and (wanted or value in _offered_values(option)):
            await self._set_option(option["id"], value)
        elif category == _MODEL:
            await self._set_model(value)

    async def _set_model(self, model: str) -> None:
        if _MODEL not in self._initial_values:
            problem = "The agent offers no choice of model. Name it in the agent's own settings."
            raise CallError(problem, ErrorKind.FAILED)
        await self._request("session/set_model", {"modelId": model})
        self._current_values[_MODEL] = model

    async def _set_option(self, option_id: str, value: str) -> None:
        params = {"configId": option_id, "value": value}
        try:
            reply = await self._request("session/set_config_option", params)
        except AgentError as error:
            offered = _offered_values(self._option_with_id(option_id) or {})
            listed = ", ".join(offered[:_MAX_VALUES_LISTED])
            problem = f"The agent refused {option_id} {value!r}: {error}\nIt offers: {listed}"
            raise CallError(problem, ErrorKind.FAILED) from error
        self._options = reply.get("configOptions") or self._options
        # The other options may have changed too: a new model may bring its own effort.
        for option in self._options:
            current = value if option["id"] == option_id else option.get("currentValue", "")
            self._current_values[str(option.get("category"))] = current

    def _option_with_id(self, option_id: str) -> Json | None:
        for option in self._options:
            if option["id"] == option_id:
                return option
        return None

    def _option_in_category(self, category: str) -> Json | None:
        for option in self._options:
            if option.get("category") == category:
                return option
        return None

    async def _request(self, method: str, params: Json) -> Json:
        return await self._agent.channel.request(method, {"sessionId": self._session_id, **params})


def _initial_values(options: list[Json], models: Json | None) -> dict[str, str]:
    values = {str(option.get("category")): option.get("currentValue", "") for option in options}
    if models:
        values.setdefault(_MODEL, models.get("currentModelId", ""))
    return values


def _offered_values(option: Json) -> list[str]:
    """An option lists its choices directly, or in groups."""
    choices: list[Json] = []
    for choice_or_group in option.get("options") or ():
        choices += choice_or_group.get("options") or [choice_or_group]
    return [choice["value"] for choice in choices if "value" in choice]
