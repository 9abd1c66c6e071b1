"""The ways to run the device's actors.

`base` is what the driver needs of an engine, and a device is handed its `choice`. `processes/` runs the actors in
real pinned processes, and `simulation/` in the caller's own. Both use one `shared_memory`. While leaves run, both
stand in for the standard `streams`, and afterwards put the process's `settings` back. `fresh` starts a new
interpreter.
"""
