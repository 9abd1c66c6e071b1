"""The vendor compiler's intrinsics: each one's prototype, and the instruction that it is translated to.

`prototypes` says how one is written down. They are listed in `vector`, `transfers` and `control`, with the types that
the instruction table allows. `header` declares them to C++.
"""

from devemu.cce.intrinsics import control, transfers, vector

LISTS = (
    *(control.SERVED, transfers.SERVED, transfers.REPEATABLE, transfers.UNROLLING, transfers.FIXPIPES),
    *(vector.SERVED, vector.REPEATABLE),
)
PROTOTYPES = {each.key: each for listed in LISTS for each in listed}
