"""What the protocol is written against: the shared memory, its layout, and an actor's view of it.

`interface` is all that the device's code may ask of an engine: a `Memory` with atomic cells, and an `Actor` that can
wait on them and read the device clock. `actors` numbers ctrl, the threads and the cores, and `waits` names what they
wait for. `layout` declares every structure in the shared memory, in the notation of `records`, so that any process can
decode it. `faults` has the trace points at which trouble can be injected, `kernels` describes a direct launch, and
`recording` is what a launch leaves behind. `c/` does what Python cannot: atomics, futexes and signal handlers.
"""
