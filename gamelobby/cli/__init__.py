"""The ``gamelobby`` command."""

import sys

__all__ = ["main"]


def main() -> None:
    """Run the command line, and exit with its status."""
    try:
        # The imports take long enough for someone to press Ctrl-C.
        from gamelobby.cli._main import run_command
    except KeyboardInterrupt:
        print("gamelobby: interrupted", file=sys.stderr)
        sys.exit(130)
    run_command()
