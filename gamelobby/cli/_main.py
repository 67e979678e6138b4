"""The commands, and how they end."""

import io
import sys
from collections import UserDict
from pkgutil import resolve_name
from typing import Any

import click

from gamelobby import __version__
from gamelobby.errors import GamelobbyError, Unreachable
from gamelobby.text import printable

_COMMANDS = {
    "admin": "_operate:admin",
    "announce": "_announce:announce",
    "bots": "_bots:bots",
    "check": "_check:check",
    "fetch": "_fetch:fetch",
    "list": "_lists:list_",
    "play": "_play:play",
    "query": "_lists:query",
    "serve": "_operate:serve",
    "why": "_fetch:why",
}


class _Lazy(UserDict[str, Any]):
    """A table of commands, each of which is imported only when it is wanted."""

    def __getitem__(self, name: str) -> Any:
        return resolve_name(f"gamelobby.cli.{self.data[name]}")


@click.group(
    commands=_Lazy(_COMMANDS), context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__)
def gamelobby() -> None:
    """
    Run, read and play on game lists.

    Exit status: 0 done, 1 refused or failed, 2 bad usage, 3 host not found or no
    answer, 130 interrupted.
    """


def run_command() -> None:
    """Run a command. Whatever goes wrong outside gamelobby is one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows a pipe has a legacy code page, which few names fit.
        sys.stdout.reconfigure(errors="replace")
    try:
        # On Windows, click would expand the wildcards and %VARIABLES% in a name.
        sys.exit(
            gamelobby.main(
                prog_name="gamelobby", standalone_mode=False, windows_expand_args=False
            )
        )
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        status, message = error.exit_code, error.format_message()
    except click.Abort:
        status, message = 130, "interrupted"
    except GamelobbyError as error:
        status, message = 3 if isinstance(error, Unreachable) else 1, str(error)
    except OSError as error:  # Such as a full disk behind standard output.
        status, message = 1, str(error)
    click.echo(printable(f"gamelobby: {message}"), err=True)
    sys.exit(status)
