# The chips of CANN's platform files (August 2026), without their prefix "Ascend", each with its GM.
# `aicpus` is a number only: the ids that follow from it are assumed, unless `measured`.
families:
  - {extends: dav2201, aicpus: 6, cores: {aic: 20, mhz: 1500}, memory.l2: 96 MiB,
     chips: {910B4: 32 GiB}}
  - {extends: dav2201, aicpus: 6, cores: {aic: 20, mhz: 1500}, memory.l2: 168 MiB,
     chips: {910B4-1: 32 GiB, 910_9363: 32 GiB, 910_9362: 64 GiB}}
  - {extends: dav2201, aicpus: 6, cores: {aic: 20, mhz: 1800}, memory.l2: 192 MiB,
     chips: {910B3: 64 GiB, 910_9372: 64 GiB}}
  - {extends: dav2201, aicpus: 6, cores: {aic: 24, mhz: 1800}, memory.l2: 192 MiB,
     chips: {910B2: 64 GiB, 910_9381: 64 GiB, 910_9382: 64 GiB}}
  - {extends: dav2201, aicpus: 6, cores: {aic: 24, mhz: 1800}, memory.l2: 192 MiB,
     description: "Its GM is assumed: CANN's file leaves that empty.",
     chips: {910B2C: 64 GiB}}
  - {extends: dav2201, aicpus: 6, cores: {aic: 24, mhz: 1850}, memory.l2: 192 MiB,
     chips: {910B1: 64 GiB, 910_9391: 64 GiB, 910_9392: 64 GiB}}

  - {extends: dav3510, aicpus: 5, cores: {aic: 4, mhz: 1650}, memory.l2: 16 MiB,
     chips: {950PR_950z: 24 GiB}}
  - {extends: dav3510, aicpus: 5, cores: {aic: 8, mhz: 1650}, memory.l2: 32 MiB,
     chips: {950DT_950y: 16 GiB, 950DT_950x: 24 GiB}}
  - {extends: dav3510, aicpus: 2, cores: {aic: 14, mhz: 1650}, memory.l2: 56 MiB,
     chips: {350_354f: 56 GiB}}
  - {extends: dav3510, aicpus: 4, cores: {aic: 16, mhz: 1650}, memory.l2: 64 MiB,
     chips: {350_355e: 64 GiB}}
  - {extends: dav3510, aicpus: 5, cores: {aic: 28, mhz: 1650}, memory.l2: 96 MiB,
     chips: {950PR_957d: 96 GiB}}
  - {extends: dav3510, aicpus: 5, cores: {aic: 28, mhz: 1650}, memory.l2: 112 MiB,
     chips: {950DT_9578: 56 GiB, 950DT_9574: 84 GiB, 950DT_9577: 84 GiB, 950PR_957c: 84 GiB,
             950PR_957b: 112 GiB, 950PR_957bx: 112 GiB, 950DT_9573: 135291569824}}
  - {extends: dav3510, aicpus: 7, cores: {aic: 28, mhz: 1650}, memory.l2: 128 MiB,
     chips: {950DT_9576: 64 GiB, 950DT_9572: 96 GiB, 950DT_9575: 96 GiB, 950DT_9571: 144 GiB}}
  - {extends: dav3510, aicpus: 5, measured: true, cores: {aic: 28, mhz: 1650}, memory.l2: 128 MiB,
     description: "CANN's file gives it 7 AICPUs, but PyPTO's gives 5, and 1-5 were measured.",
     chips: {950PR_9579: 128 GiB}}
  - {extends: dav3510, aicpus: 6, cores: {aic: 32, mhz: 1650}, memory.l2: 128 MiB,
     chips: {950DT_9586: 64 GiB, 950DT_9582: 96 GiB, 950DT_9582x: 96 GiB, 950DT_9585: 96 GiB,
             950PR_9589: 128 GiB, 950DT_9581: 144 GiB, 950DT_9581x: 144 GiB}}
  - {extends: dav3510, aicpus: 7, cores: {aic: 32, mhz: 1650}, memory.l2: 112 MiB,
     chips: {950DT_9588: 56 GiB, 950DT_9584: 84 GiB, 950DT_9587: 84 GiB, 950PR_958b: 112 GiB,
             950DT_9583: 126 GiB}}
  - {extends: dav3510, aicpus: 6, cores: {aic: 36, mhz: 1800}, memory.l2: 128 MiB,
     chips: {950DT_9596: 64 GiB, 950DT_9592: 96 GiB, 950DT_9595: 96 GiB, 950DT_95A2: 96 GiB,
             950PR_9599: 128 GiB, 950DT_9591: 144 GiB, 950DT_95A1: 144 GiB}}
