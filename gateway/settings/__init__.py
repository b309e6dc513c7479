"""Configuration: environment variables, the env file and the optional YAML file."""

from gateway.settings.config_file import Price
from gateway.settings.loading import load_settings
from gateway.settings.resolved import ChannelPolicy, Settings
from gateway.settings.values import SettingsError

__all__ = ["ChannelPolicy", "Price", "Settings", "SettingsError", "load_settings"]
