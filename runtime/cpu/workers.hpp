#pragma once

#include <vector>

#include "runtime/cpu/multiplier.hpp"

namespace ringside::cpu {

// Temporary memory. It grows during the first step and is then reused, at the same addresses.
class Scratch {
 public:
  Panel take(DType dtype, Index rows, Index columns);
  float* floats(Index count) { return take(DType::f32, 1, count).row<float>(0); }
  // Ends the life of all that was taken.
  void clear();

 private:
  std::vector<Buffer> blocks_;  // The last one is in use.
  Bytes used_;
};

// What one thread owns. Its scratch lasts for a task.
struct Worker {
  Multiplier multiplier;
  Scratch scratch;
};

// A rank's threads.
class Workers {
 public:
  explicit Workers(int threads);
  ~Workers();

  Index count() const { return std::ssize(workers_); }
  // Shared by the threads. It lasts for an operation.
  Scratch& scratch() { return scratch_; }

  // Calls `body(task, worker)` for tasks 0 to `tasks` - 1. Any thread may take any of them.
  template <class Body>
  void for_each(Index tasks, const Body& body) {
    run(tasks, &body, &call<Body>);
  }

 private:
  using Call = void (*)(const void* body, Index task, Worker& worker);
  template <class Body>
  static void call(const void* body, Index task, Worker& worker) {
    (*static_cast<const Body*>(body))(task, worker);
  }
  void run(Index tasks, const void* body, Call call_body);

  struct Threads;

  std::vector<Worker> workers_;
  std::unique_ptr<Threads> threads_;  // Absent for one thread.
  Scratch scratch_;
};

}  // namespace ringside::cpu
