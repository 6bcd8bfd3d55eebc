#pragma once

#include <cstddef>

// Copies whose target will have left the cache before anyone reads it. An ordinary store first
// reads the line that it overwrites; these do not, which spares a third of the memory's work.
namespace ringside {

void stream(std::byte* to, const std::byte* from, std::size_t bytes);
// Other cores may see streamed bytes out of order, up to this call.
void finish_streams();

}  // namespace ringside
