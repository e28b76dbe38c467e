"""Every setting: its type, default and meaning, and how a config file becomes one."""

from luciola.settings.loading import load_settings, parse_options, parse_settings, unknown_name
from luciola.settings.model import Settings

__all__ = ["Settings", "load_settings", "parse_options", "parse_settings", "unknown_name"]
