"""Parts of a request that some models or servers do not take."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping

from backends.direct.http_errors import RequestRejected
from backends.direct.model import Json, ModelReply


class OptionalParts:
    """No list of models stays current, so each part is sent until a model's server declines it."""

    def __init__(self, complaints: Mapping[str, str]) -> None:
        """For the name of each part, a regular expression for how a server declines it."""
        self._complaints = complaints
        self._declined: defaultdict[str, set[str]] = defaultdict(set)

    async def request(
        self,
        model: str,
        build: Callable[[Collection[str]], Json],
        send: Callable[[Json], Awaitable[ModelReply]],
    ) -> ModelReply:
        """`build` makes the request's body without the parts that it is given."""
        declined = set(self._declined[model])
        while True:
            body = build(declined)
            try:
                reply = await send(body)
            except RequestRejected as rejected:
                part = self._named_in(str(rejected))
                if part is None or build({*declined, part}) == body:
                    raise
                declined.add(part)
            else:
                # Only now is it sure that the complaints were about these parts.
                self._declined[model] |= declined
                return reply

    def _named_in(self, complaint: str) -> str | None:
        for part, pattern in self._complaints.items():
            if re.search(pattern, complaint, re.IGNORECASE):
                return part
        return None
