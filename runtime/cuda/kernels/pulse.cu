#include "runtime/cuda/kernels/kernels.hpp"

namespace ringside::gpu {
namespace {

__global__ void set_flag(unsigned* flag) { *flag = 1; }

}  // namespace

void launch_pulse(unsigned* flag, Lane& lane) {
  const cudaLaunchConfig_t config{.gridDim = 1, .blockDim = 1, .stream = lane.stream()};
  check(cudaLaunchKernelEx(&config, set_flag, flag));
}

cudaError_t find_kernels() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, set_flag);
}

bool kernels_await() {
  static const bool await = [] {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, set_flag));
    int driver = 0;
    check(cudaDriverGetVersion(&driver));
    // Before CUDA 12.3, a graph has no edge that stands for an early launch.
    return attributes.ptxVersion >= 90 && driver >= 12030;
  }();
  return await;
}

}  // namespace ringside::gpu
