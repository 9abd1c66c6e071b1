"""One core of the chip, below any kernel language.

A `Core` lasts as long as the device. Each block of a kernel that it runs gets a `Block`, which has the core's state for
that time: the memories (`storage`), the special `registers`, the `pipes` and their flags, the scalar `cache`, and the
ends of the cross-core flags (`ffts`) and `messages`. The instructions in `isa` work on that state, and reach memory
only through `Storage.access`. Each one that is executed becomes a record (`records`) for the `Observer` that the
runtime has handed in. The core never looks at the program that it runs: a language supplies a `FrontEnd`, which says at
which line the program is, and a `Kernel` that the host can launch. A call that comes again is `decoded` only once,
while the core is `watching` what it goes by, and later blocks find it in the `decode_cache`.
"""
