// PyTorch's caching allocator behind a C interface, so that no Python is timed with it.
// `torch.rs` compiles this against the PyTorch that the machine has.

#include <c10/cuda/CUDACachingAllocator.h>
#if __has_include(<c10/cuda/PeerToPeerAccess.h>)
#include <c10/cuda/PeerToPeerAccess.h>
#define HAS_PEER_CACHE
#endif

#include <cstdio>

// libtorch_cuda would call this as it loads.
namespace c10::cuda::_internal {
void setHasPrimaryContext(bool (*)(DeviceIndex));
}

namespace caching = c10::cuda::CUDACachingAllocator;

// No exception may reach Rust.
template <class Work>
static bool succeeds(Work work) {
    try {
        work();
        return true;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "PyTorch: %s\n", error.what());
        return false;
    }
}

extern "C" bool torch_start() {
    return succeeds([] {
        c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex at) { return at == 0; });
        const int devices = c10::cuda::device_count_ensure_non_zero();
        caching::init(devices);
#ifdef HAS_PEER_CACHE
        c10::cuda::detail::init_p2p_access_cache(devices);
#endif
        // The first call starts the CUDA runtime, which is no part of an allocator's cold start.
        caching::raw_delete(caching::raw_alloc(1));
        caching::emptyCache();
    });
}

extern "C" void* torch_alloc(uint64_t bytes) {
    void* block = nullptr;
    succeeds([&] { block = caching::raw_alloc(bytes); });
    return block;
}

extern "C" bool torch_free(void* block) {
    return succeeds([=] { caching::raw_delete(block); });
}

extern "C" bool torch_empty_cache() {
    return succeeds([] { caching::emptyCache(); });
}
