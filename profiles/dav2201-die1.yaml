version: 1
extends: dav2201
name: dav2201-die1
description: The second die of an Atlas A3. Only its cluster 12-15 is confirmed.

aicpu:                          # the two dies share one OS, so the ids go on from the first's
  cpus: 10-15
  dies: [8-15]
  clusters: [8-11, 12-15]
  harvested: 9
