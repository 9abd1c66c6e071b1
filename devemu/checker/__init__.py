"""Judges what cores have executed, within a core and between cores.

The runtime gives each block a `BlockChecker` (`block`), which observes its instruction records. Flags and barriers move
the pipes' vector `clocks`. `hazards` holds each access against the core's earlier ones.
`uninitialized` follows never-written data, also out into GM. `gm_traffic` holds the scalar cache against the core's
own copies, and logs accesses to GM and cross-core signals as footprints; `views` logs the same for plain leaves.
`sharing` decides which of the other cores' writes a read gets, and whether it is a wait. After the launch, `races`
replays the footprints of all cores against each other. `messages` has the words of a core's findings.
"""
