#include "runtime/cpu/workers.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include "runtime/cpu/host_memory.hpp"

// Declared here because clang-tidy cannot read GCC's omp.h, and comes without its own.
extern "C" void omp_set_num_threads(int count);

namespace ringside::cpu {

Panel Scratch::take(DType dtype, Index rows, Index columns) {
  const Bytes size{round_up((size_of(dtype) * rows * columns).count, Buffer::alignment.count)};
  const Bytes capacity = blocks_.empty() ? Bytes{} : blocks_.back().size();
  if (blocks_.empty() || used_ + size > capacity) {
    blocks_.push_back(allocate_host(std::max(capacity + size, mebibyte * 2)));
    used_ = {};
  }
  std::byte* data = blocks_.back().data() + used_.count;
  used_ += size;
  return {data, dtype, rows, columns, columns};
}

void Scratch::clear() {
  if (blocks_.size() > 1) blocks_.erase(blocks_.begin(), blocks_.end() - 1);
  used_ = {};
}

// oneTBB and not OpenMP, whose loops wait for every thread: where another program has one of the
// cores, that is a time slice for each operation. Here the threads that do run take all the tasks.
struct Workers::Threads {
  explicit Threads(int count)
      : allowance{tbb::global_control::max_allowed_parallelism,
                  static_cast<std::size_t>(std::max(count, tbb::info::default_concurrency()))},
        arena{count} {}

  tbb::global_control allowance;
  tbb::task_arena arena;
};

Workers::Workers(int threads)
    : workers_(static_cast<std::size_t>(threads)),
      threads_{threads > 1 ? std::make_unique<Threads>(threads) : nullptr} {}
Workers::~Workers() = default;

void Workers::run(Index tasks, const void* body, Call call_body) {
  const auto work = [&](Range share, Worker& worker) {
    // The threads are ours to share out: oneDNN must start none of its own.
    omp_set_num_threads(1);
    for (Index task = share.first; task < share.end(); ++task) {
      worker.scratch.clear();
      call_body(body, task, worker);
    }
  };
  if (tasks <= 1 || !threads_) return work({0, tasks}, workers_.front());

  const auto take = [&](const tbb::blocked_range<Index>& run) {
    work({run.begin(), run.end() - run.begin()},
         workers_[tbb::this_task_arena::current_thread_index()]);
  };
  threads_->arena.execute([&] { tbb::parallel_for(tbb::blocked_range<Index>{0, tasks}, take); });
}

}  // namespace ringside::cpu
