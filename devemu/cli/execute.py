"""The `exec` command."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from devemu.cli import advice, choices, options, outputs, streams
from devemu.cli.help import Command
from devemu.findings import Finding
from devemu.text import check_program

if TYPE_CHECKING:
    from devemu.host.results import Result


@click.command("exec", cls=Command, context_settings={"allow_interspersed_args": False})
@click.option(
    "--profile",
    metavar="NAME|PATH",
    shell_complete=choices.profiles,
    help="The chip, whatever set_platform says.  [default: Ascend910B1]",
)
@options.settings
@options.check
@options.engine("process")
@options.seed
@options.timeout
@options.trace
@options.report
@click.option("--connection", type=int, hidden=True)  # a program of the toolkit's starts its own device with this
@click.argument("script", metavar="PROGRAM", type=click.Path(exists=True, dir_okay=False))
@click.argument("args", nargs=-1, type=click.UNPROCESSED, shell_complete=choices.any_file)
def execute(
    profile: str | None,
    settings: dict[str, object],
    trace: Path | None,
    report: Path | None,
    connection: int | None,
    script: str,
    args: tuple[str, ...],
    **rest: Any,
) -> int:
    """Run a pyasc program, or one that is built with the toolkit.

    devemu serves a script's `import asc`, and watches each Device that it makes. Options go before PROGRAM; what
    follows it is the program's. The exit status is the program's own, or 1 after a finding of severity error.
    """
    if not (is_compiled := connection is not None or _is_compiled(script)):
        check_program(script)
    from devemu.cli.recorder import OutcomeRecorder
    from devemu.host.default_device import default
    from devemu.report.findings import show_finding
    from devemu.report.outcome import Outcome
    from devemu.report.terminal import program_verdict

    outputs.refuse_overwriting([trace, report], [script, profile])
    trace, report = (path and path.absolute() for path in (trace, report))  # the program may change its folder
    if is_compiled:
        from devemu.cli import programs

        default.choose("dav2201")
    else:
        from devemu.asc.serving import serve_asc
        from devemu.cli import own_devices, scripts

        serve_asc()
        os.environ["DEVEMU_SERVES_ASC"] = str(os.getpid())  # a library of the toolkit's would start a device of its own
    default.imposed = os.path.abspath(profile) if profile and os.path.isfile(profile) else profile
    default.settings, default.options = settings, rest | {"trace": bool(trace or report)}
    chip = default.profile()
    recorder = OutcomeRecorder(Outcome(chip, chip.allocation.policy, script, check=rest["check"]), shows_log=False)
    outcome, launches = recorder.outcome, 0
    again = outputs.exec_line("--report", "run.html")  # now, since the program changes sys.argv, and ends
    if connection is not None:
        outcome.command, again = outputs.command_line_of_parent(), outputs.command_line_of_parent("--report=run.html")

    def show(finding: Finding) -> None:
        if finding not in outcome.findings:
            outcome.findings[finding] = None
            with suppress(ValueError):  # the program has closed it
                click.echo(show_finding(finding, is_wrapped=streams.is_terminal(sys.stderr)), err=True)

    def take(name: str, result: "Result") -> None:
        nonlocal launches
        launches += 1
        with suppress(OSError, ValueError):  # the program has closed it, or its reader has
            sys.stdout.flush()
        for finding in result.findings:
            show(finding)
        kept = recorder.take(result)
        if trace or report:
            outcome.launches.append((name, "", kept))

    default.on_result = take
    if not is_compiled:
        own_devices.supervise(_given(rest), take)
    try:
        if not is_compiled:
            status = scripts.run(script, args, outcome.findings)
        elif connection is None:
            status = programs.run_program(script, args, show)
        else:
            status = programs.serve_descriptor(connection, show)
    except KeyboardInterrupt:
        if connection is None:
            raise
        return 130  # in silence: the program has ended, so the shell has its prompt up
    finally:
        default.close()
    outcome.profile = default.profile()
    if not is_compiled and own_devices.Device.latest:
        outcome.profile, outcome.policy = own_devices.Device.latest
    has_found_errors = not outcome.ok
    if status and outcome.ok:  # otherwise the report would say OK
        outcome.findings[Finding("program-failed", f"{script} exited with status {status}")] = None
    recorder.write_files(trace, report)
    # The streams are the program's: in a pipe, or if it has started devemu itself, only an error adds to them.
    if has_found_errors or (connection is None and streams.is_terminal(sys.stderr)):
        streams.flush()
        step = advice.after_exec(outcome, again, trace, report)
        with suppress(ValueError):  # the program has closed it
            click.echo(f"\n{program_verdict(outcome, launches, has_found_errors, status)}\n{step}", err=True)
    if status == 0 and not outcome.ok:
        return 1
    return status


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """Return those that the command line has, and leave out the defaults."""
    source_of = click.get_current_context().get_parameter_source
    return {name: value for name, value in options.items() if source_of(name) is not ParameterSource.DEFAULT}


def _is_compiled(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"
