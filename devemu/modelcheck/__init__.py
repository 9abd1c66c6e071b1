"""A model checker for threads that share atomic cells. It knows nothing of Ascend.

A `Program` says what a thread does next, given the results of its steps so far. `ReplayedProgram` finds that out by
running plain Python again on those results, and takes a `fingerprint` of where it stands, so that histories with the
same future become one. The `Automaton` keeps the answers as a state machine, which grows as the search asks. A `Model`
puts several threads on one memory, in an `Environment` that starts them and decides which waits can run out early.
`Search` visits the model's states, or `sample` walks through some at random. Both return the `Ending`s, the states in
which nothing can move, each with a path to it. Whether an ending is good is for the caller to judge.

`operations` and `strategies` are the vocabulary that the simulation engine shares with the search: atomic operations as
data, and ways to choose who runs next.
"""
