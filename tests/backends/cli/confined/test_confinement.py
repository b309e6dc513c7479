import pytest

from backends.cli.confined.confinement import Confinement
from backends.cli.confined.key_commands import key_from_command
from backends.cli.confined.shown_files import with_link_targets
from backends.errors import CallError
from backends.sandbox import ModelRoute, Needs

ROUTE = ModelRoute(name="mine", url="https://models.example", key="the-real-key", paths=())


def test_a_closed_sandbox_gets_placeholders_and_only_the_secrets_that_are_wanted():
    confinement = Confinement(needs=Needs(routes=(ROUTE,)), secrets_inside=("AWS_*",))
    inherited = {
        "VENDOR_API_KEY": ROUTE.key,
        "PASSED_COPY_TOKEN": ROUTE.key,
        "ALREADY_TOKEN": ROUTE.placeholder,
        "HEADERS": f"X-Key: {ROUTE.key}",
        "OTHER_API_KEY": "unrelated",
        "NPM_TOKEN": "passed",
        "AWS_SESSION_TOKEN": "needed",
    }
    assert confinement.without_keys(inherited, ["NPM_TOKEN", "PASSED_*"]) == {
        "VENDOR_API_KEY": ROUTE.placeholder,
        "PASSED_COPY_TOKEN": ROUTE.placeholder,
        "ALREADY_TOKEN": ROUTE.placeholder,
        "HEADERS": f"X-Key: {ROUTE.placeholder}",
        "NPM_TOKEN": "passed",
        "AWS_SESSION_TOKEN": "needed",
    }


def test_a_key_command_is_not_run_again_for_each_call(tmp_path):
    command = f"echo run >> {tmp_path}/runs; echo $SOURCE"
    keys = [key_from_command("The helper", command, {"SOURCE": "key"}) for _ in range(2)]
    assert keys == ["key", "key"]
    assert (tmp_path / "runs").read_text() == "run\n"


@pytest.mark.parametrize(
    ("command", "problem"), [("echo half; exit 3", "ended with status 3"), (":", "printed no key")]
)
def test_a_key_command_that_fails_is_named(command, problem):
    with pytest.raises(CallError, match=f"The helper {problem}"):
        key_from_command("The helper", command, {})


def test_a_linked_skill_is_shown_but_not_through_a_second_link_nor_as_the_whole_home(tmp_path):
    skills, installed, workspace = (tmp_path / name for name in ("skills", "installed", "work"))
    for folder in (skills, installed, workspace):
        folder.mkdir()
    (skills / "plain").symlink_to("../installed")
    (skills / "home").symlink_to(tmp_path)
    (skills / "replaced").symlink_to(workspace / "skill")
    (workspace / "skill").symlink_to(tmp_path / "private")
    assert with_link_targets([skills]) == (skills, installed)
