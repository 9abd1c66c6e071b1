"""The `run` command's interface. Its work is in running.py, which takes longer to import."""

from typing import Any

import click

from devemu.cli import options

MAX_LEAVES = 10_000_000


@click.command()
@click.argument("workload", default="demo", type=click.Choice(["demo", "wide", "chain", "layered"]))
@options.chip
@options.shape
@click.option("--rounds", type=click.IntRange(1), metavar="R", help="Graph launches, all on one device.")
@click.option(
    "--leaves", type=click.IntRange(1, MAX_LEAVES), metavar="N", help="Size of wide, chain or layered.  [default: 4000]"
)
@click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="WHAT@WHO[/POINT][:ROUND]",
    help="Inject a fault, such as SIGSEGV@sche:1 or stall@core:3.",
)
@click.option("--timeout", type=float, metavar="SECONDS", help="Wall time allowed to one launch.  [default: 600]")
@options.as_json
@click.option("-v", "--verbose", count=True, help="Write the device log to standard error.")
def run(**request: Any) -> int:
    """Run a workload on an emulated device.

    \b
    demo     a tiled matmul feeding a softmax, checked against numpy
    wide     no-op leaves without edges
    chain    no-op leaves, each after the one before
    layered  no-op leaves in layers of 64
    """
    from devemu.cli.running import Request, execute

    return execute(Request(**request))
