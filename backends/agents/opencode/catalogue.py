"""Where OpenCode's providers have their servers, and which variables hold their keys."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from backends.agents.opencode.environment import xdg_folder
from backends.cli.json_settings import section
from backends.cli.records import Json, json_record


@dataclass(frozen=True)
class Listing:
    urls: tuple[str, ...] = ()  # several, where its models speak different APIs
    variables: tuple[str, ...] = ()


def _on_opencodes_server(prefix: str) -> Listing:
    apis = ("openai/v1", "anthropic/v1", "google/v1beta")
    urls = tuple(f"https://opencode.ai/{prefix}/{api}" for api in apis)
    return Listing(urls, ("OPENCODE_API_KEY",))


_GOOGLE_KEYS = ("GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY")
# Needed because OpenCode's catalogue may never have been fetched, and has no URL for a provider
# whose own library knows it.
_WELL_KNOWN = {
    "anthropic": Listing(("https://api.anthropic.com/v1",), ("ANTHROPIC_API_KEY",)),
    "cerebras": Listing(("https://api.cerebras.ai/v1",), ("CEREBRAS_API_KEY",)),
    "deepseek": Listing(("https://api.deepseek.com",), ("DEEPSEEK_API_KEY",)),
    "github-copilot": Listing(("https://api.githubcopilot.com",)),
    "google": Listing(("https://generativelanguage.googleapis.com/v1beta",), _GOOGLE_KEYS),
    "groq": Listing(("https://api.groq.com/openai/v1",), ("GROQ_API_KEY",)),
    "mistral": Listing(("https://api.mistral.ai/v1",), ("MISTRAL_API_KEY",)),
    "openai": Listing(("https://api.openai.com/v1",), ("OPENAI_API_KEY",)),
    "opencode": _on_opencodes_server("inference"),
    "opencode-go": _on_opencodes_server("inference/go"),
    "openrouter": Listing(("https://openrouter.ai/api/v1",), ("OPENROUTER_API_KEY",)),
    "togetherai": Listing(("https://api.together.xyz/v1",), ("TOGETHER_API_KEY",)),
    "xai": Listing(("https://api.x.ai/v1",), ("XAI_API_KEY",)),
}


def catalogue_file(env: Mapping[str, str]) -> Path:
    """Where the operator's OpenCode keeps the catalogue that it last fetched."""
    return Path(env.get("OPENCODE_MODELS_PATH") or xdg_folder(env, "CACHE") / "models.json")


def catalogue(env: Mapping[str, str]) -> Mapping[str, Listing]:
    """What is known of each provider, by its id."""
    path = catalogue_file(env)
    try:
        return _with_fetched(path, path.stat().st_mtime_ns)
    except OSError:
        return _WELL_KNOWN


def providers_with_key(env: Mapping[str, str]) -> list[str]:
    """The well-known providers whose key is in a variable.

    Others are left out, since they take variables such as GITHUB_TOKEN, which commands need.
    """
    return [name for name, listing in _WELL_KNOWN.items() if any(map(env.get, listing.variables))]


def listing_in(provider: Json) -> Listing:
    """Reads a provider's entry, which has the same form in the catalogue and in a configuration."""
    models = section(provider, "models")
    urls = [provider.get("api")]
    urls += [section(section(models, name), "provider").get("api") for name in models]
    variables = provider.get("env")
    return Listing(
        tuple(dict.fromkeys(url for url in urls if url and isinstance(url, str))),
        tuple(map(str, variables)) if isinstance(variables, list) else (),
    )


@lru_cache(maxsize=2)  # the file holds megabytes, of which this keeps little
def _with_fetched(path: Path, version: int) -> Mapping[str, Listing]:
    fetched = json_record(path.read_bytes()) or {}
    listings = dict(_WELL_KNOWN)
    for name in fetched:
        listing = listing_in(section(fetched, name))
        if listing.urls or name not in listings:
            listings[name] = listing
    return listings
