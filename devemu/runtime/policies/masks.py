"""CPU masks."""


def cpus_in(mask: int) -> list[int]:
    return [cpu for cpu in range(64) if mask & (1 << cpu)]
