import importlib.util
import inspect

import numpy as np
import pytest

import devemu
from devemu import asc


def gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def ub(dtype=asc.int32, addr=0):
    return asc.LocalTensor(dtype, asc.TPosition.VECCALC, addr)


def finding(device, body, *args, **options):
    """The first finding of a launch that must fail."""
    with pytest.raises(devemu.DeviceError) as caught:
        device.launch(asc.jit(body), *args, **options)
    return caught.value.findings[0]


def findings_of(launch):
    try:
        return launch().findings
    except devemu.DeviceError as error:
        return error.findings


def load(path, source):
    """As a module, from a file, since findings quote their lines."""
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def line_of(function, words):
    lines, first = inspect.getsourcelines(function)
    return f"{inspect.getfile(function)}:{first + next(at for at, line in enumerate(lines) if words in line)}"


def on_vector_unit(device, operation, *arrays):
    """Load the arrays into UB, call `operation` on them, and return the first as it is afterwards."""

    @asc.jit
    def kernel(*addresses):
        tensors = [ub(address.dtype, at << 14) for at, address in enumerate(addresses)]
        for tensor, address, size in zip(tensors, addresses, sizes, strict=True):
            asc.data_copy_pad(tensor, gm(address), asc.DataCopyExtParams(1, size))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        operation(*tensors)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(gm(addresses[0]), tensors[0], asc.DataCopyExtParams(1, sizes[0]))

    arrays = [np.array(array) for array in arrays]
    sizes = [array.nbytes for array in arrays]
    device.launch(kernel, *arrays)
    return arrays[0]
