"""Configuration: environment variables, the env file and the optional YAML file."""

from gateway.settings.config_file import Price
from gateway.settings.errors import SettingsError
from gateway.settings.loading import load_settings
from gateway.settings.policy import ChannelPolicy
from gateway.settings.settings import Settings

__all__ = ["ChannelPolicy", "Price", "Settings", "SettingsError", "load_settings"]
