#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>

#include "runtime/tensor.hpp"

namespace ringside::gpu {

// Early releases of nvcc 12 cannot compile `std::source_location`.
struct CallSite {
  const char* file;
  int line;

  static CallSite current(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

// Throws the `RunError` for a failed call of `library`.
[[noreturn]] void fail(std::string_view library, std::string_view reason, CallSite at);

inline void check(cudaError_t status, CallSite at = CallSite::current()) {
  if (status != cudaSuccess) fail("CUDA", cudaGetErrorString(status), at);
}

// A failure to destroy follows from an earlier error, or from the process's end, so it is ignored.
template <auto destroy>
struct Destroy {
  void operator()(auto* handle) const noexcept { destroy(handle); }
};
template <class Handle, auto destroy>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;

using Stream = Owner<cudaStream_t, cudaStreamDestroy>;
using CudaEvent = Owner<cudaEvent_t, cudaEventDestroy>;
using Graph = Owner<cudaGraphExec_t, cudaGraphExecDestroy>;

Stream make_stream(int priority);
CudaEvent make_event(unsigned flags = cudaEventDefault);
Seconds elapsed(const CudaEvent& earlier, const CudaEvent& later);

// What `work` puts on the stream, and on the streams that it forks and joins.
Graph capture_graph(cudaStream_t stream, const std::function<void()>& work);
bool is_capturing(cudaStream_t stream);

// Empty where the GPU has too little memory left.
Buffer try_allocate(Bytes size);
Buffer allocate(Bytes size);
Buffer allocate_pinned(Bytes size);

}  // namespace ringside::gpu
