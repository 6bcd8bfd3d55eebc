#include "runtime/pool.hpp"

#include <algorithm>

#include "runtime/base/error.hpp"

namespace ringside {

Pool::Pool(Buffer region) : region_{std::move(region)}, free_{{0, region_.size().count}} {}

Held Pool::take(DType dtype, Index rows, Index columns) {
  const Index length = round_up(size_of(dtype).count * rows * columns, Buffer::alignment.count);
  const auto gap =
      std::ranges::find_if(free_, [length](Range each) { return each.count >= length; });
  if (gap == free_.end()) {
    throw RunError{"a step needs more than the {} planned for it", to_text(region_.size())};
  }
  const Range place{gap->first, length};
  *gap = {place.end(), gap->count - length};
  if (gap->count == 0) free_.erase(gap);
  high_water_ = std::max(high_water_, Bytes{place.end()});

  std::byte* data = region_.data() + place.first;
  return {{data, dtype, rows, columns},
          {data, [this, place](void* /*data*/) { give_back(place); }}};
}

void Pool::give_back(Range place) {
  auto gap = std::ranges::lower_bound(free_, place.first, {}, &Range::first);
  if (gap != free_.begin() && std::prev(gap)->end() == place.first) {
    (--gap)->count += place.count;
  } else if (gap != free_.end() && gap->first == place.end()) {
    *gap = {place.first, place.count + gap->count};
  } else {
    gap = free_.insert(gap, place);
  }
  if (const auto next = std::next(gap); next != free_.end() && next->first == gap->end()) {
    gap->count += next->count;
    free_.erase(next);
  }
}

}  // namespace ringside
