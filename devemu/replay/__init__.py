"""Running the task graphs that PyPTO and simpler dump, in modelled time.

`reading` tells a file's format from its content, and hands it to `pypto` or `simpler`; `launches` picks one launch out
of a file that holds several. Every format comes out as the `Dump` and `Timings` of `tasks`. `plan` checks the edges,
gives each task a core type and a duration, and builds a graph of leaves that only take time. `model` runs that graph on
a device whose scheduling takes device time too, and lists the variations for `--compare`.
"""
