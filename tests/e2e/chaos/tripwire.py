"""Runs the hub, and freezes it at a chosen moment of a chosen request, for the run to kill it.

Such a moment lasts a millisecond or less, so no kill from outside would hit it. Nothing else about
the product is changed. The hub runs this file by its path, so it imports nothing from `tests`.
"""

import json
import re
import signal
import sys
from enum import Enum
from pathlib import Path


class Moment(Enum):
    BEFORE_COMMIT = "before its turn is committed"
    AFTER_COMMIT = "after its turn is committed"
    AFTER_HEADING = "between its heading and the record"
    BEFORE_ANSWER = "before its answer is sent"
    AFTER_ANSWER = "between its answer and the record"


class Tripwire:
    """The run and the hub share it through two files."""

    def __init__(self, folder):
        self._aim = folder / "tripwire.json"
        self._tripped = folder / "tripped"

    def set(self, moment, number):
        """For the next hub that starts."""
        self._aim.write_text(json.dumps([moment.name, number]))

    def clear(self):
        self._aim.unlink(missing_ok=True)
        self._tripped.unlink(missing_ok=True)

    def has_tripped(self):
        return self._tripped.exists()

    def install(self):
        if not self._aim.exists():
            return
        name, number = json.loads(self._aim.read_text())
        moment = Moment[name]
        request, answer = rf"request{number}\b", rf"answer{number}part"
        if moment in (Moment.BEFORE_COMMIT, Moment.AFTER_COMMIT):
            self._at_commit(request, is_before=moment is Moment.BEFORE_COMMIT)
        elif moment is Moment.AFTER_HEADING:
            self._at_send(f"Scheduled:.*{request}", is_before=False)
        else:
            self._at_send(answer, is_before=moment is Moment.BEFORE_ANSWER)

    def _at_commit(self, pattern, *, is_before):
        from gateway.store import turns
        from gateway.store.sql import Sql

        add, commit = turns.add, Sql.__exit__
        has_added = False

        def add_and_note(db, new, owner):
            nonlocal has_added
            has_added = has_added or bool(re.search(pattern, repr(new)))
            return add(db, new, owner)

        def commit_and_freeze(db, *error):
            if has_added and is_before:
                self._freeze()
            commit(db, *error)
            if has_added:
                self._freeze()

        turns.add, Sql.__exit__ = add_and_note, commit_and_freeze

    def _at_send(self, pattern, *, is_before):
        from gateway.hub.output.delivery.courier import Courier

        deliver, send = Courier.deliver, Courier._send

        def is_aimed_at(courier):
            return re.search(pattern, repr(courier._delivery.post))

        async def freeze_and_send(courier):
            if is_aimed_at(courier):
                self._freeze()
            return await send(courier)

        async def deliver_and_freeze(courier, **options):
            message_id = await deliver(courier, **options)
            if is_aimed_at(courier):
                self._freeze()
            return message_id

        if is_before:
            Courier._send = freeze_and_send
        else:
            Courier.deliver = deliver_and_freeze

    def _freeze(self):
        self._tripped.touch()
        signal.raise_signal(signal.SIGSTOP)  # all threads stop, and this one before it returns


def _never_look():
    """Breaks the product on purpose: it sends a post again without looking for it first."""
    from gateway.hub.output.delivery.courier import Courier

    async def never_found(courier):
        return None

    assert Courier._look
    Courier._look = never_found


if __name__ == "__main__":
    from gateway.cli import main

    if "--no-look" in sys.argv:
        sys.argv.remove("--no-look")
        _never_look()
    Tripwire(Path.cwd()).install()
    main()
