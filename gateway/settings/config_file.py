"""CONFIG_FILE: the YAML for what does not fit a variable."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from gateway.settings import types
from gateway.settings.errors import SettingsError, invalid_values
from gateway.settings.schedules import Schedules
from gateway.settings.section import Section
from gateway.settings.text_files import read_tidied_text
from gateway.settings.watch import WatchSection

_LOOKS_LIKE_URL = re.compile(r"\w+://|[\w.-]+@[\w.-]+:")


class Price(Section):
    """USD per million tokens."""

    input: types.Rate
    output: types.Rate
    cached_input: types.Rate

    @model_validator(mode="before")
    @classmethod
    def _cached_input_defaults_to_input(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {"cached_input": data.get("input", 0), **data}


class ModelTier(Section):
    """Names a model, or hints at which of the backend's own models to take."""

    model: str | None = None
    hint: types.ModelHint | None = None

    @model_validator(mode="after")
    def _model_or_hint(self) -> Self:
        if self.model and self.hint:
            raise ValueError("give a model or a hint, not both.")
        return self


class ModelTiers(Section):
    default: ModelTier = Field(default_factory=ModelTier)
    cheap: ModelTier = Field(default_factory=lambda: ModelTier(hint="cheap"))
    strong: ModelTier = Field(default_factory=lambda: ModelTier(hint="strong"))


class BackendSection(Section):
    command: str | None = None
    tiers: ModelTiers = Field(default_factory=ModelTiers, alias="modelTiers")
    prices: dict[str, Price] = Field(default_factory=dict)


class ContractSection(Section):
    # An empty list would allow every file, the opposite of what someone who writes [] means.
    allowed_globs: Annotated[types.Globs, Field(min_length=1)] | None = None
    forbidden_globs: types.Globs = ()
    max_changed_files: types.Count | None = None
    max_diff_bytes: types.Count | None = None
    check_command: str | None = None


class RepositorySection(Section):
    """None leaves a choice to the channel and the variables."""

    url: types.RemoteUrl | None = Field(default=None, repr=False)
    path: Path | None = None
    base: types.BranchName | None = None
    setup: str | None = None
    users: Annotated[types.Ids, Field(min_length=1)] | None = None
    approvers: Annotated[types.Ids, Field(min_length=1)] | None = None
    allowed_backends: Annotated[types.Backends, Field(min_length=1)] | None = None
    access: types.AccessLevel | None = None
    contract: ContractSection = Field(default_factory=ContractSection)
    system_prompt: str | None = None
    allow_rules: types.AllowRules = ()
    deny_rules: types.DenyRules = ()
    network_allow: types.Hosts = ()
    mcp: types.ServerNames | None = None

    @field_validator("path", mode="before")
    @classmethod
    def _path_is_a_folder(cls, path: object) -> object:
        if not str(path).strip():
            raise ValueError("is empty. Name the folder of a checkout.")
        if _LOOKS_LIKE_URL.match(str(path)):
            raise ValueError("looks like a URL. Write url in place of path.")
        return path

    @model_validator(mode="after")
    def _url_or_path(self) -> Self:
        if self.url and self.path:
            raise ValueError("give a url or a path, not both. A checkout knows its own remote.")
        if not self.url and not self.path:
            raise ValueError("needs a url to clone, or the path of a checkout.")
        return self


class ChannelSection(Section):
    """What one channel does differently. None leaves a choice to the variables."""

    workspace: Path | None = None
    repository: str | None = None
    backend: types.Backend | None = None
    allowed_backends: Annotated[types.Backends, Field(min_length=1)] | None = None
    fallbacks: types.Backends | None = None
    access: types.AccessLevel | None = None
    contract: ContractSection = Field(default_factory=ContractSection)
    system_prompt: str | None = None
    system_prompt_file: Path | None = None
    approvers: Annotated[types.Ids, Field(min_length=1)] | None = None
    budget: types.Dollars | None = None
    mcp: types.ServerNames | None = None
    watch: WatchSection | None = None

    @model_validator(mode="after")
    def _workspace_or_repository(self) -> Self:
        if self.workspace and self.repository:
            raise ValueError(
                "give a workspace or a repository, not both. "
                "The folder can be that repository's path."
            )
        return self


class ConfigFile(Section):
    backends: dict[types.Backend, BackendSection] = Field(default_factory=dict)
    repositories: dict[types.RepositoryName, RepositorySection] = Field(default_factory=dict)
    channels: dict[types.ChannelId, ChannelSection] = Field(default_factory=dict)
    schedules: Schedules = Field(default_factory=dict)


@dataclass(frozen=True)
class ConfigReading:
    config: ConfigFile = field(default_factory=ConfigFile)
    blank_keys: Sequence[str] = ()  # see `YamlData`


def read_config_file(path: Path) -> ConfigReading:
    """Raises `SettingsError` with every problem in the file."""
    # PyYAML is slow to import, and most installs have no such file.
    from gateway.settings.yaml_data import parse_yaml

    data = parse_yaml(read_tidied_text(path), ConfigFile)
    problems = list(data.problems)
    try:
        config = ConfigFile.model_validate(data.value or {})
    except ValidationError as error:
        for invalid in invalid_values(error):
            where = ".".join(invalid.keys) or "the file"
            problems.append(f"{where}: {invalid.message}")
    if problems:
        raise SettingsError(*problems)
    return ConfigReading(config, data.blank_keys)


def path_in_config(config_file: Path | None, written: Path) -> Path:
    """A relative path in the file starts at the file's own folder."""
    assert config_file, "only a config file can hold such a path"
    return types.absolute(config_file.parent / os.path.expanduser(written))
