"""Asks what PyTorch and CuPy do under an allocator that is plugged in.

Usage: frameworks.py torch:null | torch:cudnn | cupy:null | torch:fault | cupy:fault

Each needs a process of its own: an allocator cannot be swapped after its first use.
The last two go on to write through the null pointer, which makes the GPU fault.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

MIB = 1 << 20


def ask(question: str, attempt: Callable[[], object]) -> None:
    """Prints the result or the exception. Either is an answer."""
    try:
        answer = repr(attempt())
    except Exception as error:  # noqa: BLE001
        answer = f"{type(error).__name__}: {error}".splitlines()[0]
    print(f"frameworks/{sys.argv[1]}: {question} = {answer}")


def require_gpu(available: bool) -> None:
    """Exits if there is no GPU, whose exception would pass for the answer to every question."""
    if not available:
        sys.exit(f"{sys.argv[1]}: the framework sees no GPU")


def torch_null(hooks: str, write: bool = False) -> None:
    import torch

    require_gpu(torch.cuda.is_available())
    memory = torch.cuda.memory
    memory.change_current_allocator(memory.CUDAPluggableAllocator(hooks, "refuse", "ignore"))
    empty = partial(torch.empty, MIB, device="cuda")
    ask("version", lambda: torch.__version__)
    ask("the address of a new tensor", lambda: empty().data_ptr())
    if write:
        ask("filling one", lambda: empty().fill_(1).shape)
        ask("waiting for that", torch.cuda.synchronize)


def torch_cudnn(hooks: str) -> None:
    import torch

    def convolve(size: int) -> str:
        layer = torch.nn.Conv2d(16, 32, 3)
        images = torch.randn(8, 16, size, size)
        expected = layer(images).detach()
        found = layer.cuda()(images.cuda())
        found.sum().backward()
        torch.cuda.synchronize()
        return "right" if torch.allclose(found.detach().cpu(), expected, atol=0.02) else "wrong"

    def multiply() -> object:
        ones = torch.ones(64, 64, device="cuda")
        return (ones @ ones)[0, 0].item()

    require_gpu(torch.cuda.is_available())
    if status := ctypes.CDLL(hooks).start():
        sys.exit(f"the driver did not start: {status}")
    memory = torch.cuda.memory
    memory.change_current_allocator(memory.CUDAPluggableAllocator(hooks, "allocate", "release"))
    ask("cuDNN's version", torch.backends.cudnn.version)
    ask("a product that should be 64", multiply)
    ask("a convolution", partial(convolve, 32))
    torch.backends.cudnn.benchmark = True
    # A new shape, since cuDNN caches its plan for the old one.
    ask("a convolution with cudnn.benchmark", partial(convolve, 48))
    ask("memory_allocated", torch.cuda.memory_allocated)
    ask("empty_cache", torch.cuda.empty_cache)


def cupy_null(hooks: str, write: bool = False) -> None:
    import cupy

    require_gpu(cupy.cuda.is_available())
    library = ctypes.CDLL(hooks)
    refuse, ignore = (ctypes.cast(library[name], ctypes.c_void_p) for name in ("refuse", "ignore"))
    allocator = cupy.cuda.CFunctionAllocator(0, refuse.value, ignore.value, library)
    cupy.cuda.set_allocator(allocator.malloc)
    ask("version", lambda: cupy.__version__)
    ask("the address of a new array", lambda: cupy.empty(MIB).data.ptr)
    if write:
        ask("filling one", lambda: cupy.empty(MIB).fill(1))
        ask("waiting for that", cupy.cuda.runtime.deviceSynchronize)


PROBES: dict[str, Callable[[str], None]] = {
    "torch:null": torch_null,
    "torch:cudnn": torch_cudnn,
    "cupy:null": cupy_null,
    "torch:fault": partial(torch_null, write=True),
    "cupy:fault": partial(cupy_null, write=True),
}


def main() -> None:
    if len(sys.argv) != 2 or sys.argv[1] not in PROBES:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        hooks = f"{folder}/hooks.so"
        source = Path(__file__).with_name("hooks.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", hooks, source, "-ldl"], check=True)
        PROBES[sys.argv[1]](hooks)
    # The frameworks may abort as they clean up a context with a sticky error.
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
