"""The command line."""

import io
import os
import signal
import sys
from typing import NoReturn

import click

from devemu.cli.debugging import inspect, ps
from devemu.cli.execute import execute
from devemu.cli.explore import explore
from devemu.cli.profile import profile
from devemu.cli.replay import replay
from devemu.cli.run import run
from devemu.findings import InputError, harmless


class _RunByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or args[0] not in (*self.commands, "--version", *ctx.help_option_names):
            args = ["run", *args]
        return super().parse_args(ctx, args)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Options of run"):
            formatter.write_dl([record for param in run.params[1:] if (record := param.get_help_record(ctx))])


@click.group(
    cls=_RunByDefault,
    commands=[run, explore, replay, execute, profile, ps, inspect],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="devemu")
def devemu() -> None:
    """Emulate the Ascend NPU's device runtime on real processes.

    Without a command, `run` is meant: devemu --profile dav3510

    Exit status: 0 all well, 1 an error found or a wrong result, 2 bad usage or input, 130 interrupted.
    """


def main() -> NoReturn:
    # The host only checks results: a pool of BLAS threads would cost more to start than it saves.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` would have it ignored
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = devemu.main(prog_name="devemu", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = 2
    except InputError as error:
        click.echo(f"Error: {harmless(str(error))}", err=True)
        status = 2
    except (click.Abort, KeyboardInterrupt):
        click.echo("interrupted", err=True)
        status = 130
    sys.exit(status)
