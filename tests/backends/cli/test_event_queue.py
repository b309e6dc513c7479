from dataclasses import replace

from backends.cli.live.event_queue import MAX_UNMERGED, EventQueue
from backends.types import Note, Spent, TextDelta, ToolState, ToolStatus, Usage


async def test_a_crowded_queue_keeps_every_note_and_the_latest_of_the_rest():
    queue = EventQueue()
    for _ in range(MAX_UNMERGED):
        await queue.put(TextDelta("x"))
    first, second = ToolState(id="1", name="Bash"), ToolState(id="2", name="Bash")
    done = replace(first, status=ToolStatus.DONE)
    spent = [Spent(Usage(prompt_tokens=tokens)) for tokens in range(500)]
    texts = [TextDelta("a"), TextDelta("b")]
    for event in [first, *spent, Note("a"), second, *texts, done, Note("b")]:
        await queue.put(event)
    queue.close()

    delivered = []

    async def on_event(event):
        delivered.append(event)

    await queue.deliver(on_event)
    merged = [done, spent[-1], Note("a"), second, TextDelta("ab"), Note("b")]
    assert delivered[MAX_UNMERGED:] == merged
