"""From an alert to a task, and then by its answer's buttons."""

from pathlib import Path

import pytest

from tests.e2e.harness import on_both

pytestmark = pytest.mark.slow


@on_both
async def test_a_task_under_an_alert_is_shown_and_undone_by_buttons(site, chat, model):
    site.make_repository({"a.txt": "original\n"})
    await site.use("claude", AGENT_ACCESS="full").start()
    alert = await chat.alert("disk full on db-1")
    first = await site.ask("!task RUN: echo apples > a.txt", "a.txt |", thread=alert.id)
    assert first.buttons == ["Diff", "Undo", "Open PR"]
    assert any("disk full on db-1" in request.prompt for request in model.requests)
    await site.ask("RUN: echo pears > b.txt", "b.txt |", thread=alert.id)
    assert site.git("status", "--porcelain") == ""

    await chat.click(first, "Diff")
    (diff,) = await site.until(lambda: site.posts("+apples"))
    assert diff.thread == alert.id and "pears" not in diff.text

    await chat.click(first, "Undo")
    await site.until(lambda: site.posts("Undid"))
    ((directory,),) = site.sql("SELECT directory FROM conversations WHERE branch != ''")
    assert (Path(directory) / "a.txt").read_text() == "original\n"
    assert (Path(directory) / "b.txt").read_text() == "pears\n"
