"""Makes `numba.cuda` mean numba-cuda, as that package's .pth file does once it is installed."""

import _numba_cuda_redirector  # noqa: F401
