"""Task graphs.

`building` has the `Graph` that users add to, which keeps its leaves and edges in `data`. `ordering` puts them in an
order that can be cut into device tasks, and `image` compiles that into the arrays that ctrl and the schedulers work
on.
"""
