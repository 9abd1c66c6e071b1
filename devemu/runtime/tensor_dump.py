"""ENABLE_TENSOR_DUMP: a leaf's tensors as .npy files, before it runs and after."""

import numpy as np


def dump_tensors(folder: str, round_number: int, leaf: int, arguments: tuple[object, ...], when: str) -> None:
    for number, argument in enumerate(arguments):
        if isinstance(argument, np.ndarray) and argument.flags.writeable:  # the host's own arrays arrive read-only
            np.save(f"{folder}/round{round_number}_leaf{leaf}_arg{number}_{when}.npy", argument, allow_pickle=False)
