"""The command line."""

from bayesfda.cli.commands import main

__all__ = ["main"]
