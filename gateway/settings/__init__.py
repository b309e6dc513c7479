"""Configuration: environment variables, the env file and the optional YAML file."""

from gateway.settings.config_file import Price
from gateway.settings.loading import load_settings
from gateway.settings.settings import ChannelPolicy, Settings
from gateway.settings.types import SettingsError

__all__ = ["ChannelPolicy", "Price", "Settings", "SettingsError", "load_settings"]
