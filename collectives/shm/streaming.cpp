#include "collectives/shm/streaming.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace ringside {

#ifdef __SSE2__

void stream(std::byte* to, const std::byte* from, std::size_t bytes) {
  constexpr std::size_t width = sizeof(__m128i);
  std::size_t done = std::min(bytes, -reinterpret_cast<std::uintptr_t>(to) % width);
  std::memcpy(to, from, done);
  for (; done + width <= bytes; done += width) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
  }
  std::memcpy(to + done, from + done, bytes - done);
}

void finish_streams() { _mm_sfence(); }

#else

// Arm's server cores notice a run of whole lines by themselves.
void stream(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
}

void finish_streams() {}

#endif

}  // namespace ringside
