"""The review console: a web app over `Guard`."""

from kgguard.console._app import serve_console

__all__ = ["serve_console"]
