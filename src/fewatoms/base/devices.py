"""Where the work runs, and moving arrays there and back. PyTorch is imported only for a GPU."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from subprocess import CalledProcessError
from traceback import walk_tb
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np

from fewatoms.base.arrays import Array, is_tensor, to_numpy
from fewatoms.base.parallel import SharedSetting
from fewatoms.errors import DeviceError, InputError, require

if TYPE_CHECKING:
    import torch

DeviceName: TypeAlias = Union[str, "torch.device"]

_turns: dict[str, Any] = defaultdict(threading.RLock)


@SharedSetting
@contextmanager
def _true_float32() -> Iterator[None]:
    """TF32 keeps three digits, and the coders' limits on rounding count on seven.

    Settings inherit from those before them, and a value that is put back would be pinned. So only
    those are changed that do not follow.
    """
    from torch import backends

    levels: list[Any] = [backends, backends.cudnn, backends.cuda.matmul]
    with ExitStack() as stack:
        for level in *levels, backends.cudnn.conv:  # type: ignore[attr-defined]
            if level.fp32_precision != "ieee":
                stack.callback(setattr, level, "fp32_precision", level.fp32_precision)
                level.fp32_precision = "ieee"
        yield


@dataclass(frozen=True)
class Device:
    """A GPU. The CPU's own kernels are `None`."""

    name: str
    """PyTorch's name for where its tensors are."""

    def put(self, values: Array) -> Array:
        """As a tensor there, which may be the caller's memory."""
        import torch

        if not is_tensor(values):
            values = np.asarray(values)
            native = np.require(values, values.dtype.newbyteorder("="), ["C", "A", "W"])
            values = torch.from_numpy(native)
        return values.detach().to(self.name)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Make it the current device. Threads take turns, as each job may fill its memory."""
        import torch

        current = torch.cuda.device(self.name)
        as_written = torch.autocast(torch.device(self.name).type, enabled=False)
        with _turns[self.name], current, as_written, _true_float32(), torch.no_grad():
            try:
                yield
            except torch.OutOfMemoryError as error:
                raise DeviceError(f"{self.name} has too little free memory for this") from error
            except (RuntimeError, OSError, CalledProcessError) as error:
                if not _is_from_building(error):
                    raise
                raise DeviceError(
                    "Triton needs a C compiler and Python's headers on first use:"
                    " install gcc and python3-dev, or name a compiler in CC"
                ) from error

    def free_bytes(self) -> int:
        """Including what PyTorch keeps for reuse."""
        from torch import cuda

        kept = cuda.memory_reserved(self.name) - cuda.memory_allocated(self.name)
        return cuda.mem_get_info(self.name)[0] + kept

    @property
    def scratch_bytes(self) -> int:
        """How large one temporary array may be."""
        return self._properties().total_memory // 64

    @property
    def processors(self) -> int:
        return self._properties().multi_processor_count

    def _properties(self) -> Any:
        from torch import cuda

        return cuda.get_device_properties(self.name)


def _is_from_building(error: Exception) -> bool:
    modules = (frame.f_globals.get("__name__") for frame, _ in walk_tb(error.__traceback__))
    return "triton.runtime.build" in modules


def device_of(tensor: Array) -> Device:
    return Device(str(tensor.device))


def chosen(device: Any, data: Any = None) -> Device | None:
    """The device that a caller's `device=` names, checked. By default, where the data is."""
    if isinstance(device, Device):
        return device
    if device is None and not is_tensor(data):
        return None
    name = str(data.device if device is None else device)
    if name == "cpu":
        return None
    if not re.fullmatch(r"cuda(:\d+)?", name):
        raise InputError(f"device must be cpu, cuda or cuda:N, not {name!r}")
    torch = require("torch", "torch")
    if not torch.backends.cuda.is_built():
        raise DeviceError(
            f"{name} needs a CUDA build of PyTorch, and {torch.__version__} is not one:"
            " install one as https://pytorch.org/get-started says, or use the cpu"
        )
    if not (count := torch.cuda.device_count()):
        raise DeviceError(
            "PyTorch finds no GPU: install NVIDIA's driver (nvidia-smi must list the card),"
            " check CUDA_VISIBLE_DEVICES, or use the cpu"
        )
    require("triton", "torch")
    if name == "cuda":
        beside_data = is_tensor(data) and data.is_cuda
        return device_of(data) if beside_data else Device(f"cuda:{torch.cuda.current_device()}")
    if (index := int(name.removeprefix("cuda:"))) >= count:
        raise DeviceError(f"there is no {name}: the last GPU is cuda:{count - 1}")
    return Device(f"cuda:{index}")


def run_on(device: Device | None, function: Callable[..., Any], *arrays: Any) -> Any:
    """For arrays that live on the host, as the result then does. Both may be in tuples or lists."""
    if device is None:
        return function(*arrays)
    with device.working():
        return _moved(to_numpy, function(*_moved(device.put, arrays)))


def _moved(move: Callable[[Array], Array], value: Any) -> Any:
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(_moved(move, each) for each in value)
    return None if value is None else move(value)


def beside(values: Array, model: Any) -> Array:
    """`values` in their own dtype, as a tensor where `model` is if that is one, else an array."""
    return device_of(model).put(values) if is_tensor(model) else to_numpy(values)
