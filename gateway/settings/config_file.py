"""CONFIG_FILE: the YAML for what does not fit a variable."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from gateway.settings import types as v
from gateway.settings.env_file import read_tidied

if TYPE_CHECKING:
    import yaml


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Price(_Section):
    """USD per million tokens."""

    input: v.Dollars
    output: v.Dollars
    cached_input: v.Dollars

    @model_validator(mode="before")
    @classmethod
    def _cached_costs_the_same(cls, data: Any) -> Any:
        return {"cached_input": data.get("input", 0), **data} if isinstance(data, dict) else data


class ModelTier(_Section):
    model: str | None = None
    hint: (
        Annotated[Literal["cheap", "balanced", "strong"], v.choice("cheap", "balanced", "strong")]
        | None
    ) = None

    @model_validator(mode="after")
    def _one_or_the_other(self) -> Self:
        if self.model and self.hint:
            raise ValueError("give a model or a hint, not both.")
        return self


class ModelTiers(_Section):
    default: ModelTier = Field(default_factory=ModelTier)
    cheap: ModelTier = Field(default_factory=lambda: ModelTier(hint="cheap"))
    strong: ModelTier = Field(default_factory=lambda: ModelTier(hint="strong"))


class BackendSection(_Section):
    command: str | None = None
    tiers: ModelTiers = Field(default_factory=ModelTiers, alias="modelTiers")
    prices: dict[str, Price] = {}


class ContractSection(_Section):
    # Elsewhere an empty list means "any", which is not what someone who writes [] means.
    allowed_globs: Annotated[v.Globs, Field(min_length=1)] | None = None
    forbidden_globs: v.Globs = ()
    max_changed_files: v.Count | None = None
    max_diff_bytes: v.Count | None = None
    check_command: str | None = None


class ChannelSection(_Section):
    workspace: Path | None = None
    backend: v.Backend | None = None
    allowed_backends: Annotated[v.Backends, Field(min_length=1)] | None = None
    fallbacks: v.Backends | None = None
    access: v.AccessLevel | None = None
    contract: ContractSection = Field(default_factory=ContractSection)
    system_prompt: str | None = None
    system_prompt_file: Path | None = None
    approvers: Annotated[v.Ids, Field(min_length=1)] | None = None
    budget: v.Dollars | None = None


class ConfigFile(_Section):
    backends: dict[v.Backend, BackendSection] = {}
    channels: dict[v.ChannelId, ChannelSection] = {}


def read_config_file(path: Path) -> ConfigFile:
    import yaml

    text = re.sub(r"(?m)^\t+", lambda tabs: "    " * len(tabs[0]), read_tidied(path))
    problems: list[str] = []
    try:
        # Nodes, not values: YAML would read `off` as false and 0123 as 83, and drop repeated keys.
        root = yaml.compose(text, Loader=yaml.BaseLoader)
        config = ConfigFile.model_validate(_plain(root, ConfigFile, "", problems) or {})
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " Put quotes round a value that starts with *." if "alias" in str(error) else ""
        problems.append(f"line {line}: {error.problem}.{hint}")
    except (yaml.YAMLError, RecursionError):
        problems.append("this is not YAML that can be read. Save it as UTF-8 text.")
    except ValidationError as error:
        problems += [f"{'.'.join(where) or 'the file'}: {what}" for where, what in v.explain(error)]
    if problems:
        raise v.SettingsError(*problems)
    return config


def _plain(node: yaml.Node | None, shape: Any, where: str, problems: list[str]) -> object:
    """Strings, lists and dicts, with each key spelt as `shape` has it."""
    if node is None:
        return None
    if isinstance(node.value, str):
        unset = not getattr(node, "style", None) and node.value.lower() in ("", "~", "null")
        return None if unset else node.value
    if node.tag.endswith(":seq"):
        return [_plain(item, None, where, problems) for item in node.value]
    fields = {
        field.alias or name: field.annotation
        for name, field in getattr(shape, "model_fields", {}).items()
    }
    spellings = {_folded(name): name for name in fields}
    merged: dict[str, object] = {}
    own: dict[str, object] = {}
    for key_node, child in node.value:
        key, line = str(key_node.value), key_node.start_mark.line + 1
        if key == "<<":
            for base in child.value if child.tag.endswith(":seq") else [child]:
                if isinstance(inherited := _plain(base, shape, where, problems), dict):
                    merged = inherited | merged
                else:
                    problems.append(f"{where}<< (line {line}): should name a mapping.")
            continue
        if fields and _folded(key) not in spellings:
            problems.append(f"{where}{key} (line {line}): unknown key. {v.suggest(key, fields)}")
            continue
        key = spellings.get(_folded(key), key)
        if where == "backends.":
            key = key.lower().replace("claude_code", "claude")
        if key in own:
            problems.append(f"{where}{key} (line {line}): appears twice. Keep one.")
        inner = fields[key] if fields else (get_args(shape) or [None])[-1]
        value = _plain(child, inner, f"{where}{key}.", problems)
        own[key] = {} if value is None and hasattr(inner, "model_fields") else value
    return merged | {key: value for key, value in own.items() if value is not None}


def _folded(key: str) -> str:
    return re.sub(r"[-_ ]", "", key).lower()
