"""The `fedclip` command. Results go to stdout, progress to stderr, and a failure exits non-zero."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

from fedclip.cli.parser import build_parser
from fedclip.errors import FedclipError
from fedclip.tables import printable


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    from fedclip.cli import commands
    from fedclip.machine import SHARED_CORES

    os.environ.update({**SHARED_CORES, **os.environ})
    atexit.register(gc.freeze)  # or Python's last collections would spend half a second on torch's objects
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show is spelled out
        sys.stdout.reconfigure(errors="backslashreplace")

    try:
        failures = getattr(commands, options.command)(options) or []
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has had enough, as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (FedclipError, OSError) as error:
        failures = [error]
    except KeyboardInterrupt:
        return 130
    for failure in failures:
        print(f"fedclip: {printable(failure)}", file=sys.stderr)
    return 1 if failures else 0
