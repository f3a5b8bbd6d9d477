// The controls of the fake CUDA runtime.
#pragma once

#include "shim.h"

namespace fake {

constexpr int kDevices = 2;

Ledger& ledger(int device);

}  // namespace fake
