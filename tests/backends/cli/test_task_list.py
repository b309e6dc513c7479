"""The bounds on the commands that agents leave running."""

from backends.background import BackgroundTask, TaskState
from backends.cli.live.task_list import MAX_SESSIONS_WITH_TASKS, MAX_TASKS_OF_SESSION, TaskList


def filled(names):
    """A list with a task for each (session, id), and the list of those that get stopped."""
    tasks, stopped = TaskList(on_finished=lambda task: None), []
    for name in names:

        async def stop(name=name):
            stopped.append(name)

        tasks.add(BackgroundTask(session_id=name[0], id=name[1]), stop)
    return tasks, stopped


async def test_a_sessions_oldest_tasks_give_way_once_its_call_is_over():
    tasks, stopped = filled([("a", str(n)) for n in range(MAX_TASKS_OF_SESSION + 1)])
    await tasks.enforce_bounds(idle_sessions=())
    assert not stopped
    await tasks.enforce_bounds(idle_sessions={"a"})
    assert stopped == [("a", "0")]
    assert "only 10" in tasks.all()[0].ending


async def test_the_session_with_the_oldest_tasks_gives_way():
    sessions = [str(n) for n in range(MAX_SESSIONS_WITH_TASKS + 1)]
    tasks, stopped = filled([(session, "1") for session in sessions])
    await tasks.enforce_bounds(sessions)
    assert stopped == [("0", "1")]


async def test_a_task_that_we_have_stopped_does_not_also_end_by_itself():
    tasks, _ = filled([("a", "1")])
    (task,) = tasks.running()
    await tasks.stop([task], "of a test")
    tasks.note_end(task, "ended", "[killed]")
    assert [each.state for each in tasks.all()] == [TaskState.CUT_SHORT]
