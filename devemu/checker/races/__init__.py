"""Races between cores, found after a launch from the footprints that its blocks and leaves have left.

`areas` drops the accesses that no other core comes near. `detection` goes through the rest in order, with what each
core knew to be complete, and asks `reach` whether the graph orders two leaves. `findings` puts the races into words,
with the names that the host's `subjects` give.
"""
