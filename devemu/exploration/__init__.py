"""What `explore` and `profile validate` do: checking policies and the protocol over many schedules.

`allocation` turns the user's options into a task for each launch shape, and `pool` runs each task in an interpreter of
its own. There `rounds` takes the shape through placements and rounds with `devemu.modelcheck`, for which the `harness`
is the program (the real thread entry, with the policy) and `placement` is the environment (the device's OS). `judging`
says what is wrong with an ending, and `stories` tells the path to it, as text and as a schedule that replays.
`allocation` gathers those into `results`. `validation` samples a few rounds in the same way for a profile. `protocol`
needs no model: it runs whole launches on the simulation engine, under PCT schedules.
"""
