"""A CUDA build of PyTorch on our hooks. It ends by running out of memory, which aborts."""

import ctypes
import os

import accel_torch
import torch

MIB = 1 << 20
pools = accel_torch.install()

ramp = torch.arange(1000.0).cuda()
assert ramp.to("cuda:1").cpu().sum() == 499500
assert torch.empty(0, device="cuda").data_ptr() == 0
assert [pools.stats(gpu)["in_use"] for gpu in (None, ramp.device, 1)] == [4000, 4000, 0]

# Without the record_stream hook, the zeros would overwrite the ones during their copy.
ones, side = torch.ones(MIB // 4).cuda(), torch.cuda.Stream()
with torch.cuda.stream(side):
    copy = torch.empty_like(ones).copy_(ones, non_blocking=True)
ones.record_stream(side)
del ones
zeros = torch.zeros(MIB // 4).cuda()
with torch.cuda.stream(side):
    assert copy.cpu().sum() == MIB // 4

del copy, zeros
assert pools.trim() > 0 and pools.stats()["reserved"] == 2 * MIB
try:
    torch.cuda.CUDAGraph().capture_begin()
except RuntimeError as refusal:
    assert str(refusal).startswith("accel_torch")
else:
    raise AssertionError("the capture was allowed")
if os.fork() == 0:
    del ramp
    os._exit(0)
assert os.wait()[1] == 0
assert ctypes.CDLL(None).count_violations() == 0

torch.empty(16 * MIB, dtype=torch.uint8, device="cuda")
