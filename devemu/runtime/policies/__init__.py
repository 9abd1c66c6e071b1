"""Thread-allocation policies, one to a file.

`base` has `Policy`, whose hooks default to PyPTO 204db1d1a, and the `Shared` cells that policies declare. Each other
file overrides the hooks in which one upstream version, or devemu's own `robust`, differs. A policy sees the device only
through its `Thread` and its cells, so the engines and the explorer run the same code. `BUILTIN` has them by name.
"""

from devemu.runtime.policies.affinity_gate import AffinityGate
from devemu.runtime.policies.arbitration import Arbitration
from devemu.runtime.policies.arrival import Arrival
from devemu.runtime.policies.base import Policy
from devemu.runtime.policies.cluster_search import ClusterSearch
from devemu.runtime.policies.cluster_window import ClusterWindow
from devemu.runtime.policies.die_quota import DieQuota
from devemu.runtime.policies.robust import Robust

BUILTIN: dict[str, type[Policy]] = {
    policy.name: policy
    for policy in (Arrival, ClusterWindow, DieQuota, ClusterSearch, Arbitration, AffinityGate, Robust)
}
