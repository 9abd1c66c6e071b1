"""What the workloads' cores run. It stands apart, so that the device need not import the host."""

import numpy as np

from devemu.aicore.core import printf


def matmul_tile(out: np.ndarray, a: np.ndarray, b: np.ndarray, rows: slice, columns: slice) -> None:
    out[rows, columns] = a[rows] @ b[:, columns]


def softmax_rows(out: np.ndarray, scores: np.ndarray, rows: slice) -> None:
    weights = np.exp(scores[rows] - scores[rows].max(axis=1, keepdims=True))
    out[rows] = weights / weights.sum(axis=1, keepdims=True)


def summarise(out: np.ndarray) -> None:
    printf("softmax: %d rows add up to %.2f\n", len(out), out.sum())


def nothing() -> None:
    pass
