"""What `devemu run` can run.

A workload has one of the two forms in `base`. A graph workload is built once and launched every round: `demo` checks
its result against numpy, and the graphs of `noop` only show the scheduling. A workload in `kernels` is one direct
launch, and returns a summary. The code that the cores run stands apart, in `leaves` and `syncall_kernel`, so that the
device can import it without the rest.
"""
