"""Parts of a request that some models or servers do not take."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping

from backends.direct.errors import RequestRejected
from backends.direct.model import ModelReply
from backends.direct.vendor_json import Json


class OptionalParts:
    """Learns which parts each model's server declines, and leaves them out from then on.

    No list of models stays current, so every part is sent until a server complains of it.
    """

    def __init__(self, complaints: Mapping[str, str]) -> None:
        """`complaints` has, for each part's name, a regex for the words that decline that part."""
        self._complaints = complaints
        self._declined_by_model: defaultdict[str, set[str]] = defaultdict(set)

    async def request(
        self,
        model: str,
        build_without: Callable[[Collection[str]], Json],
        send: Callable[[Json], Awaitable[ModelReply]],
    ) -> ModelReply:
        """Sends a request, and sends it again without each part that the server declines."""
        declined = set(self._declined_by_model[model])
        while True:
            body = build_without(declined)
            try:
                reply = await send(body)
            except RequestRejected as rejection:
                part = self._part_named_in(str(rejection))
                if part is None:
                    raise
                declined.add(part)
                if build_without(declined) == body:  # the part was not in the request
                    raise
            else:
                # Only now is it sure that the complaints were about these parts.
                self._declined_by_model[model] |= declined
                return reply

    def _part_named_in(self, complaint: str) -> str | None:
        for part, pattern in self._complaints.items():
            if re.search(pattern, complaint, re.IGNORECASE):
                return part
        return None
