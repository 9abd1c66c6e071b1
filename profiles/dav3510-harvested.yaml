version: 1
extends: dav3510
name: dav3510-harvested
description: An Ascend 950 that has lost one cluster. Its pool is from a design example, and unconfirmed.

cores:
  aic: 32
  harvested: [16-17, 34-35]     # assumed: two on each die

aicpu:
  cpus: [4, 6-11]
  dies: [0-7, 8-15]
  clusters: [0-3, 4-7, 8-11, 12-15]
  smt: [0-1, 2-3, 4-5, 6-7, 8-9, 10-11, 12-13, 14-15]
  harvested: 12-15
