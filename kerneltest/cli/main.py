"""The entry point, and the exit codes. Exit 1 means a finding and nothing else."""

import os
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import click

from kerneltest.cli.commands import kerneltest
from kerneltest.errors import InputError
from kerneltest.report.words import visible
from kerneltest.result import FAILED, PASSED

EXIT_ERROR, EXIT_INTERRUPTED, EXIT_CLOSED_PIPE = 2, 130, 141


def _complain(message: str) -> int:
    click.echo(f"error: {visible(' '.join(message.splitlines()))}", err=True)
    return EXIT_ERROR


def _invoke(arguments: Sequence[str]) -> int:
    # Not through click's own main, which exits 1 for crashes, Ctrl-C and closed pipes.
    try:
        with kerneltest.make_context("kerneltest", list(arguments)) as context:
            status = kerneltest.invoke(context)
        return {PASSED: 0, FAILED: 1}.get(status, EXIT_ERROR)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return EXIT_ERROR
    except click.UsageError as error:
        return _complain(
            f"{error.format_message()} See `{error.ctx.command_path if error.ctx else 'kerneltest'} --help`."
        )
    except InputError as error:
        return _complain(str(error))
    except MemoryError:
        return _complain("out of memory. Use fewer columns or a lower --rank, or leave out --exact.")


def exit_code(arguments: Sequence[str]) -> int:
    try:
        code = _invoke(arguments)
        sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except OSError as error:
        # Python flushes again as it exits, which would fail again and change the code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_CLOSED_PIPE if isinstance(error, BrokenPipeError) else _complain(str(error))
    except Exception:
        traceback.print_exc()
        return _complain("this is a fault in kerneltest, not in your data. Please report the lines above.")


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    sys.exit(exit_code(sys.argv[1:]))
