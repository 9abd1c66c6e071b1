"""From a launch's recorded times to timelines.

`reading` joins the times in shared memory with the launch's `structure` into a `recording`, which users hold as a
`trace`. `chrome` writes recordings in the format that Perfetto opens, with the `spacing` that keeps arrows on their
slices.
"""
