"""The manual and `.env.example` say what the code does."""

import re

import pytest

from gateway.settings import Settings, load_settings
from gateway.settings.config_file import (
    BackendSection,
    ChannelSection,
    ContractSection,
    RepositorySection,
)
from gateway.settings.variables import NAMES
from tests.programs import ROOT

READ_BY_BACKENDS = ("ANTHROPIC_MODEL", "OPENAI_API", "OPENAI_MODEL")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    ("file", "entry"),
    [
        (".env.example", r"^(?:# )?([A-Z_]+)=(.*)"),
        ("docs/settings.md", r"^\| `([A-Z_]+)` \| `?([^`|]*)"),
    ],
)
def test_every_variable_is_listed_once_with_its_default(file, entry):
    listed = re.findall(entry, (ROOT / file).read_text(), re.MULTILINE)
    assert sorted(name for name, _ in listed) == sorted((*NAMES, *READ_BY_BACKENDS))
    shown = Settings(**{name.lower(): default for name, default in listed if default})
    for name, default in listed:
        if field := Settings.model_fields.get(name.lower()):
            if default:
                assert getattr(shown, name.lower()) == field.default, name
            elif (file, name) != (".env.example", "AGENT_BACKEND"):  # a blank to fill in
                assert field.default_factory or field.default in ("", (), None), name


def test_the_example_env_files_load(tmp_path):
    assert load_settings(ROOT / ".env.example", {}).warnings == ()
    (tmp_path / "env").write_text(blocks("docs/security.md", "sh")[0])
    assert load_settings(tmp_path / "env", {}).network_allow


def test_the_example_config_file_loads_and_shows_every_key(tmp_path):
    example = blocks("docs/config-file.md", "yaml")[-1]
    (tmp_path / "api").mkdir()
    for name, text in {"config.yaml": example, "api/STYLE.md": "Style.", "env": ""}.items():
        (tmp_path / name).write_text(text)
    settings = load_settings(tmp_path / "env", {"CONFIG_FILE": str(tmp_path / "config.yaml")})
    assert len(settings.policies()) == 3
    for section in (BackendSection, RepositorySection, ChannelSection, ContractSection):
        for name, field in section.model_fields.items():
            assert f" {field.alias or name}:" in example
