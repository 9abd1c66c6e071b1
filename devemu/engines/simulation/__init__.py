"""The simulation engine: the same actors in one process, on greenlets, in an order that a seed fixes.

The `engine` runs them only while the host waits. Before each atomic step on its `memory`, a strategy from
`devemu.modelcheck` may give another actor its turn. Leaves run in the caller's own process, so `caller` keeps that as
it was, and a `guard` gets the thread back from a leaf that will not return.
"""
