#include "models/analysis/prediction/profile.hpp"

#include <map>

#include "models/analysis/dry_run.hpp"
#include "runtime/base/error.hpp"

namespace ringside {
namespace {

constexpr Index most_passes = 1 << 22;

template <class Value>
int intern(std::vector<Value>& values, const Value& value) {
  const auto index = std::ranges::find(values, value) - values.begin();
  if (index == std::ssize(values)) values.push_back(value);
  return static_cast<int>(index);
}

struct StageSummary {
  StepProfile::Stage ends;
  std::map<Pass, int> passes;  // By the stage's own count of chunks, and the traced micro-batch.
  Bytes message;
};

// Turns what one stage enqueues into scripts. The exchanges between stages are left out: they
// depend on the schedule, which the trace has only in small.
class Summarizer final : public DryObserver {
 public:
  Summarizer(StepProfile& profile, const Cluster& cluster) : profile_{profile}, cluster_{cluster} {}

  void on_operation(const Operation& operation, Queue /*queue*/) override {
    if (!marks_.empty()) load_.add(operation, cluster_);
  }
  void on_record(Event /*event*/) override {}
  void on_wait(Queue queue, Event event) override {
    if (queue != Queue::compute || event.queue == Queue::pipeline) return;
    const std::uint64_t later = launches_[index_of(event.queue)] - event.serial;
    add({Instruction::Kind::await, event.queue, static_cast<int>(later)});
  }
  void on_stamp() override {
    close_load();
    marks_.push_back(instructions_.size());
  }
  void on_communication(const Communication& issued);

  StageSummary summary(const std::vector<Segment>& segments, int stages);

 private:
  void close_load() {
    if (load_.kernels == 0) return;
    instructions_.push_back({.index = intern(profile_.loads, std::exchange(load_, {}))});
  }
  void add(Instruction instruction) {
    close_load();
    instructions_.push_back(instruction);
  }
  int script_of(std::size_t first, std::size_t end) {
    const auto run = std::span{instructions_}.subspan(first, end - first);
    return intern(profile_.scripts, Script(run.begin(), run.end()));
  }
  void summarize_ending(std::size_t first, StepProfile::Stage& ends);

  StepProfile& profile_;
  const Cluster& cluster_;
  Load load_;
  Script instructions_;
  std::vector<std::size_t> marks_;     // Where each of the timeline's segments begins.
  std::vector<std::size_t> meetings_;  // The collectives that join stages.
  std::array<std::uint64_t, queue_count> launches_{};
  std::map<std::tuple<const void*, CollectiveKind, Bytes>, int> known_calls_;
  Bytes message_;
};

void Summarizer::on_communication(const Communication& issued) {
  const Collective& collective = issued.collective;
  if (collective.kind == CollectiveKind::sendrecv) {
    for (const Message& sent : collective.sends) message_ = sent.data.bytes();
    return;
  }
  const auto [known, is_new] =
      known_calls_.try_emplace({issued.members.get(), collective.kind, collective.send.bytes()});
  if (is_new) {
    known->second = intern(profile_.calls, collective_call(issued, profile_.ranks, cluster_));
  }
  ++launches_[index_of(issued.queue)];
  add({Instruction::Kind::launch, issued.queue, known->second});
  if (issued.queue == Queue::pipeline) meetings_.push_back(instructions_.size() - 1);
}

void Summarizer::summarize_ending(std::size_t first, StepProfile::Stage& ends) {
  const auto up_to = [&](std::optional<std::size_t> meeting) -> StepProfile::Ending {
    if (!meeting) return {script_of(first, first), std::nullopt};
    return {script_of(std::exchange(first, *meeting + 1), *meeting), instructions_[*meeting].index};
  };
  ends.reductions = up_to(meetings_.size() > 1 ? std::optional{meetings_.front()} : std::nullopt);
  ends.norm = up_to(meetings_.empty() ? std::nullopt : std::optional{meetings_.back()});
  ends.update = script_of(first, instructions_.size());
}

// A wait's segment, and the one that resumes the work, carry the same chunk and micro-batch.
std::optional<Pass> pass_of(Label label, int stages) {
  constexpr std::array kinds{Activity::forward, Activity::backward, Activity::weight_gradient};
  const auto* kind = std::ranges::find(kinds, label.activity);
  if (kind == kinds.end()) return std::nullopt;
  return Pass{static_cast<PassKind>(kind - kinds.begin()), label.chunk / stages, label.micro_batch};
}

StageSummary Summarizer::summary(const std::vector<Segment>& segments, int stages) {
  StageSummary result{.message = message_};
  std::optional<Pass> open;
  std::size_t first = 0;
  for (std::size_t index = 0; index < segments.size(); ++index) {
    const Label label = segments[index].label;
    const std::optional<Pass> pass = pass_of(label, stages);
    const bool is_ending = open && label.activity == Activity::optimizer;
    if (!is_ending && (!pass || pass == open)) continue;
    const int script = script_of(std::exchange(first, marks_[index]), marks_[index]);
    (open ? result.passes[*open] : result.ends.opening) = script;
    if (is_ending) break;
    open = pass;
  }
  summarize_ending(first, result.ends);
  return result;
}

StageSummary summarize_stage(const TrainingConfig& config, int stage, const Cluster& cluster,
                             StepProfile& profile) {
  Summarizer summarizer{profile, cluster};
  StageSummary summary;
  observe(
      config, cluster.device, config.layout.rank_at({.stage = stage}), summarizer,
      [&](const Communication& issued) { summarizer.on_communication(issued); },
      [&](Trainer& trainer) {
        trainer.enqueue_step();
        summary = summarizer.summary(trainer.timeline().segments(), config.layout.pipeline);
      });
  return summary;
}

// The first micro-batch waits for gathered weights and begins the gradients. Sharded gradients
// carry its work over into the second.
int first_steady_micro_batch(const TrainingConfig& config) {
  return config.sharding_at({}).shards(Role::gradient) ? 2 : 1;
}

// One steady micro-batch stands for all but the last, which reduces the gradients.
int traced_micro_batches(const TrainingConfig& config) {
  const int enough = first_steady_micro_batch(config) + 2;
  const Pipeline pipeline = config.pipeline();
  const int group = pipeline.chunks_per_stage > 1 ? std::min(enough, pipeline.stages) : 1;
  return std::min(static_cast<int>(round_up(enough, group)), pipeline.micro_batches);
}

Pass stand_in_for(Pass pass, const Pipeline& pipeline, int steady, int traced) {
  const bool is_last = pass.micro_batch == pipeline.micro_batches - 1;
  return {pass.kind, pass.chunk / pipeline.stages,
          is_last ? traced - 1 : std::min(pass.micro_batch, steady)};
}

// Each rank of a stage has a peer of its own, and the slowest pair sets the pace.
bool leaves_node(const Layout& layout, int stage, int other, const Cluster& cluster) {
  const int first = layout.rank_at({.stage = std::min(stage, other)});
  const int last = layout.rank_at({.stage = std::max(stage, other) + 1}) - 1;
  return first / cluster.gpus_per_node != last / cluster.gpus_per_node;
}

void add_turns(const TrainingConfig& config, std::span<const Pass> passes,
               const std::vector<const StageSummary*>& summaries, const Cluster& cluster,
               StepProfile& profile) {
  const Pipeline pipeline = config.pipeline();
  const int traced = traced_micro_batches(config);
  const int steady = first_steady_micro_batch(config);
  const Bytes size = summaries.front()->message;
  const std::array messages{intern(profile.calls, message_call(size, false, cluster)),
                            intern(profile.calls, message_call(size, true, cluster))};
  // A micro-batch goes forward through the chunks and back, so its latest pass feeds its next.
  std::vector<int> sender(static_cast<std::size_t>(pipeline.micro_batches), -1);
  profile.turns.reserve(passes.size());
  for (const Pass& pass : passes) {
    const int stage = pipeline.stage_of(pass.chunk);
    StepProfile::Turn turn{
        .stage = stage,
        .script = summaries[stage]->passes.at(stand_in_for(pass, pipeline, steady, traced)),
        .micro_batch = pass.micro_batch,
        .sends = consumer_of(pipeline, pass).has_value()};
    const int from = pass.kind == PassKind::weight
                         ? -1
                         : std::exchange(sender[pass.micro_batch], turn.sends ? stage : -1);
    if (from >= 0)
      turn.message = messages[leaves_node(config.layout, stage, from, cluster) ? 1 : 0];
    profile.turns.push_back(turn);
  }
}

}  // namespace

std::vector<int> first_alike(const TrainingConfig& config) {
  const Pipeline pipeline = config.pipeline();
  const std::vector<Range> blocks = chunk_blocks(config.model, pipeline);
  std::map<std::vector<Index>, int> first_with;
  std::vector<int> firsts;
  for (int stage = 0; stage < pipeline.stages; ++stage) {
    std::vector<Index> layers{stage == 0, stage == pipeline.stages - 1};
    for (int chunk = stage; chunk < pipeline.chunks(); chunk += pipeline.stages) {
      layers.push_back(blocks[chunk].count);
    }
    firsts.push_back(first_with.try_emplace(layers, stage).first->second);
  }
  return firsts;
}

std::vector<Pass> passes_in_order(const Pipeline& pipeline) {
  if (Index{pipeline.chunks()} * pipeline.micro_batches > most_passes) {
    throw UsageError{
        "{} micro-batches through {} chunks are over {} passes. Lower --batch or raise "
        "--micro-batch.",
        pipeline.micro_batches, pipeline.chunks(), most_passes};
  }
  std::vector<TimedPass> all;
  for (const auto& stage : ideal_timing(pipeline, false)) {
    all.insert(all.end(), stage.begin(), stage.end());
  }
  std::ranges::stable_sort(all, {}, &TimedPass::end);
  std::vector<Pass> passes(all.size());
  std::ranges::transform(all, passes.begin(), &TimedPass::pass);
  return passes;
}

StepProfile profile_step(const TrainingConfig& config, const Cluster& cluster) {
  return profile_step(config, cluster, passes_in_order(config.pipeline()));
}

StepProfile profile_step(const TrainingConfig& config, const Cluster& cluster,
                         std::span<const Pass> passes) {
  StepProfile profile{.ranks = config.layout.ranks(),
                      .micro_batches = config.pipeline().micro_batches};
  TrainingConfig sample = config;
  sample.batch = config.micro_batch * config.layout.data * traced_micro_batches(config);

  std::map<int, StageSummary> distinct;
  std::vector<const StageSummary*> summaries;
  for (const int stage : first_alike(config)) {
    if (!distinct.contains(stage))
      distinct[stage] = summarize_stage(sample, stage, cluster, profile);
    summaries.push_back(&distinct[stage]);
    profile.stages.push_back(distinct[stage].ends);
  }
  add_turns(config, passes, summaries, cluster, profile);
  return profile;
}

}  // namespace ringside
