"""Unordered accesses within one core.

`patches` has what was last done to each byte. `rules` holds a new access against that and the pipes' clocks, and
`conflicts` has the words of what it finds. Most accesses plainly meet nothing that is under way, and `screening` enters
those without asking the rules. An access to GM seldom meets another at all, so it waits in the `backlog` for as long as
`under_way` shows that.
"""
