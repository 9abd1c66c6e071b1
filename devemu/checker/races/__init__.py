"""Races between cores, found after a launch from the footprints that its blocks and leaves have left.

`areas` drops the accesses that no other core comes near, and `waits` the reads that have proved to be waits.
`detection` goes through the rest, in an `ordering` that is the same in every run, with what each core knew to be
complete, and asks `reach` whether the graph and its `signals` order two leaves. `flags` judges the cross-core flags by
the same knowledge. `findings` drives all this, and `messages` has the words, with the names from the host's `subjects`.
"""
