"""The port that a web address means when it names none."""

DEFAULT_PORTS = {"http": 80, "https": 443}
