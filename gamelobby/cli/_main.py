"""The commands, and how they end."""

import io
import sys

import click

from gamelobby import __version__
from gamelobby.cli import _announce, _bots, _check, _fetch, _lists, _operate, _play
from gamelobby.cli._running import Interrupted
from gamelobby.errors import GamelobbyError, Unreachable
from gamelobby.text import printable


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def gamelobby() -> None:
    """
    Run, read and play on game lists.

    Exit status: 0 done, 1 refused or failed, 2 bad usage, 3 host not found or no
    answer, 130 interrupted.
    """


for _command in (
    _operate.serve,
    _operate.admin,
    _check.check,
    _lists.list_,
    _announce.announce,
    _lists.query,
    _fetch.fetch,
    _fetch.why,
    _bots.bots,
    _play.play,
):
    gamelobby.add_command(_command)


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
    except (click.Abort, Interrupted):
        status, message = 130, "interrupted"
    except GamelobbyError as error:
        status, message = 3 if isinstance(error, Unreachable) else 1, str(error)
    except OSError as error:  # Such as a full disk behind standard output.
        status, message = 1, str(error)
    click.echo(printable(f"gamelobby: {message}"), err=True)
    sys.exit(status)
