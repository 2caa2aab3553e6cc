"""The list of commands, and how a run ends."""

import atexit
import gc
import shlex
import signal
import sys
from typing import Annotated, NoReturn

import typer

import krmmpy
from krmmpy.cli import (
    check,
    compare,
    cross,
    demo,
    doctor,
    fit,
    means,
    predict,
    qc,
    select,
    simulate,
    watchdog,
)
from krmmpy.cli.terminal import say, watching
from krmmpy.runtime.errors import InputError, SetupError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    qc.qc,
    means.means,
    fit.fit,
    predict.predict,
    compare.compare,
    select.select,
    cross.cross,
    check.check,
    simulate.simulate,
    doctor.doctor,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"krmmpy {krmmpy.__version__}")
        raise typer.Exit


@app.callback()
def main(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Genomic prediction for plant and animal breeders. Start with: krmmpy demo"""
    context.with_resource(watching())


def run(arguments: list[str] | None = None) -> None:
    """Exit with 0 on success, 2 on bad input, 130 or 143 when stopped, and otherwise 1."""
    if arguments is None:
        arguments = sys.argv[1:]
        _own_the_process()
    try:
        # A command finds its own command line, for the report, in `context.obj`.
        app(arguments, prog_name="krmmpy", obj=shlex.join(["krmmpy", *arguments]))
    except InputError as error:
        _fail(error, 2)
    except (SetupError, OSError) as error:
        _fail(error, 1)
    except MemoryError as error:
        _fail(f"Out of memory. {error}", 1)


def _own_the_process() -> None:
    # Unwinding removes half-written files when a job scheduler ends the run.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    watchdog.start()
    # Searching the libraries' objects for cycles, as they load and at exit, slows a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _fail(reason: object, status: int) -> NoReturn:
    say(f"Error: {reason}")
    sys.exit(status)
