// Writes the recordings that a data-parallel job would leave, by NCCL's rules: a collective's kernel starts when its
// own rank is ready, and ends on all ranks a transfer's time after the last has come.
//
//     simulate_job FOLDER [NAME=NUMBER...]
//
// A step loads a batch, computes for 8 ms, and reduces two buckets of gradients: the first beside 12 ms more of
// compute, the second after it. The host then reads the loss. `Settings` lists the names.
#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <random>

#include "base/error.hpp"
#include "format/writer.hpp"
#include "model/interner.hpp"

namespace gpuwhy {
namespace {

using Settings = std::map<std::string, int64_t>;

Settings defaults() {
  return {
      {"ranks", 4},           {"steps", 40},
      {"job", 4812},          {"start_s", 0},  // Later on the wall clock, as for a second attempt.
      {"per_file", 1},                         // Ranks in each recording; 8 are on each host.
      {"group", 0},          // With this many ranks in each, the first bucket is reduced only within groups.
      {"transfer_us", 500},  // Of each bucket.
      {"load_us", 100},       {"late", -1},  // This rank takes longer, in the ways below.
      {"late_count", 1},      {"late_load_us", 0},
      {"late_compute_us", 0}, {"rotate", 0},  // Another rank is the late one in each step.
      {"skew_ms", 0},                         // The most that a host's wall clock is off by.
      {"drift_ppm", 0},                       // The most that it runs fast or slow by.
      {"window", 0},                          // Steps are traced this many at a time, with edges that differ by rank,
      {"pause_s", 0},                         // and with this much untraced time between.
      {"hang_s", 0},        // At the end, all wait this long in a collective that the late rank never enters.
      {"hang_at_work", 0},  // It computes meanwhile.
      {"stand_still", 0},   // The hosts are sampled in the pauses too, at the line of the hang.
      {"traced", 1},          {"exit_status", -1}  // -1: it is still running.
  };
}

struct Step {
  Nanos begin = 0;    ///< The host asks for a batch.
  Nanos loaded = 0;   ///< It launches everything.
  Nanos forward = 0;  ///< The ends of the two kernels and of the two collectives.
  Nanos backward = 0;
  Nanos first = 0;
  Nanos second = 0;
};

constexpr Nanos kLaunches = 30 * kMicrosecond;

/// By rank, then by step, on the true clock.
std::vector<std::vector<Step>> schedule(const Settings& settings) {
  std::mt19937_64 random(settings.at("job"));
  const auto jitter = [&](Nanos most) { return static_cast<Nanos>(random() % static_cast<uint64_t>(most)); };
  const auto micros = [&](const char* name) { return settings.at(name) * kMicrosecond; };
  const int64_t ranks = settings.at("ranks");
  const int64_t group = settings.at("group") > 0 ? settings.at("group") : ranks;
  const int64_t window = settings.at("window");
  std::vector<std::vector<Step>> all(ranks);
  for (int64_t number = 0; number < settings.at("steps"); ++number) {
    const int64_t late = settings.at("rotate") != 0 ? number % ranks : settings.at("late");
    const Nanos pause = window > 0 && number > 0 && number % window == 0 ? settings.at("pause_s") * kSecond : 0;
    std::vector<Nanos> group_ready(ranks);
    for (int64_t rank = 0; rank < ranks; ++rank) {
      const bool slow = late >= 0 && rank >= late && rank < late + settings.at("late_count");
      Step step{.begin = number > 0 ? all[rank].back().second + kLaunches + pause : kSecond};
      step.loaded = step.begin + micros("load_us") + (slow ? micros("late_load_us") : 0) + jitter(100 * kMicrosecond);
      step.forward =
          step.loaded + (8 * kMillisecond) + (slow ? micros("late_compute_us") : 0) + jitter(200 * kMicrosecond);
      step.backward = step.forward + (12 * kMillisecond);
      group_ready[rank / group] = std::max(group_ready[rank / group], step.forward);
      all[rank].push_back(step);
    }
    for (Nanos& ready : group_ready) ready += micros("transfer_us") + jitter(100 * kMicrosecond);
    Nanos ready = 0;
    for (int64_t rank = 0; rank < ranks; ++rank) {
      Step& step = all[rank].back();
      step.first = group_ready[rank / group] + jitter(20 * kMicrosecond);
      ready = std::max({ready, step.first, step.backward});
    }
    ready += micros("transfer_us") + jitter(100 * kMicrosecond);
    for (auto& steps : all) steps.back().second = ready + jitter(20 * kMicrosecond);
  }
  return all;
}

class Writer {
 public:
  Writer(const Settings& settings, int64_t host) : settings_(settings), host_(fmt::format("node{}", host)) {
    std::mt19937_64 random(host + 1);
    const auto within = [&](int64_t most) {
      return host == 0 ? 0 : static_cast<int64_t>(random() % ((2 * most) + 1)) - most;
    };
    const Nanos skew = within(settings.at("skew_ms") * kMillisecond);
    drift_ppm_ = within(settings.at("drift_ppm"));
    boot_ = host * 1000 * kSecond;
    recording_.anchors.push_back({boot_, ((1'800'000'000 + settings.at("start_s")) * kSecond) + skew});
    recording_.add_fact("source", "simulate_job");
    recording_.add_fact("env.SLURM_JOB_ID", std::to_string(settings.at("job")));
    recording_.add_fact("env.WORLD_SIZE", std::to_string(settings.at("ranks")));
    if (const int64_t status = settings.at("exit_status"); status >= 0)
      recording_.add_fact("ending", fmt::format("exited with status {}", status));
  }

  void add_rank(int32_t rank, const std::vector<Step>& steps);

  void write(const std::string& path);

 private:
  Nanos local(Nanos time) const { return boot_ + time + (time * drift_ppm_ / 1'000'000); }
  StringId text(std::string_view value) { return recording_.strings.intern(value); }
  void stay(Interval time, ThreadState state, uint32_t line, Nanos period = kMillisecond);
  void trace(const Step& step);

  const Settings& settings_;
  std::string host_;
  Nanos boot_ = 0;
  int64_t drift_ppm_ = 0;
  Recording recording_;
  Interner intern_{recording_};
  ProcessId process_{};
  ThreadId thread_ = 0;
  DeviceId device_{};
};

constexpr uint32_t kLoadLine = 41;
constexpr uint32_t kLossLine = 63;
constexpr uint32_t kLockLine = 70;

void Writer::stay(Interval time, ThreadState state, uint32_t line, Nanos period) {
  const auto frame = [&](const char* function, const char* file, uint32_t at, bool user) {
    return intern_.frame(
        {.function = text(function), .file = text(file), .line = at, .language = Language::python, .user = user});
  };
  StackId stack = intern_.stack(frame("main", "/home/me/train.py", line == kLoadLine ? 58 : line, true), {});
  if (line == kLoadLine) {
    stack = intern_.stack(frame("__next__", "/venv/site-packages/torch/utils/data/dataloader.py", 700, false), stack);
    stack = intern_.stack(frame("__getitem__", "/home/me/train.py", line, true), stack);
  }
  for (Nanos at = time.start + (time.length() % period / 2); at < time.end; at += period)
    recording_.host_samples.push_back({local(at), process_, thread_, stack, 0, state});
}

void Writer::trace(const Step& step) {
  Nanos now = step.loaded;
  const auto call = [&](const char* name, CallKind kind, Nanos until) {
    const uint64_t correlation = recording_.calls.size() + 1;
    recording_.calls.push_back({local(now), local(until), correlation, text(name), process_, thread_, 0, kind});
    now = until + kMicrosecond;
    return correlation;
  };
  const auto kernel = [&](const char* name, uint32_t stream, Nanos start, Nanos end) {
    recording_.operations.push_back(
        {.start = local(start),
         .end = local(end),
         .correlation = call("cudaLaunchKernel", CallKind::launch, now + (4 * kMicrosecond)),
         .name = text(name),
         .shape = intern_.shape({4096, 1, 1, 256, 1, 1}),
         .stream = intern_.stream(process_, device_, 1, stream),
         .process = process_,
         .device = device_});
  };
  const char* const reduce = "ncclDevKernel_AllReduce_Sum_f32_RING_LL";
  kernel("forward", 7, step.loaded + (6 * kMicrosecond), step.forward);
  kernel(reduce, 20, step.forward + kMicrosecond, step.first);
  kernel("backward", 7, step.forward + kMicrosecond, step.backward);
  kernel(reduce, 20, std::max(step.first, step.backward) + kMicrosecond, step.second);
  call("cudaDeviceSynchronize", CallKind::sync_device, step.second + (3 * kMicrosecond));
}

void Writer::add_rank(int32_t rank, const std::vector<Step>& steps) {
  thread_ = 1000 + rank;
  const bool is_traced = settings_.at("traced") != 0;
  device_ = recording_.devices.add({.index = rank % 8,
                                    .name = text("Simulated GPU"),
                                    .uuid = text(fmt::format("GPU-{}", rank)),
                                    .host = text(host_),
                                    .multiprocessors = 132});
  process_ = recording_.processes.add({.pid = 1000 + rank,
                                       .host = text(host_),
                                       .command = text("python train.py"),
                                       .rank = is_traced && settings_.at("ranks") > 1 ? rank : -1,
                                       .opened_gpu = true,
                                       .tracer_worked = is_traced});
  recording_.add_fact("env.RANK", std::to_string(rank), is_traced ? process_ : ProcessId::none);

  const auto window = static_cast<size_t>(settings_.at("window"));
  TracedId traced{};
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    if (i > 0 && settings_.at("stand_still") != 0)
      stay({steps[i - 1].second, step.begin}, ThreadState::running, kLossLine, kSecond);
    stay({step.begin, step.loaded}, ThreadState::running, kLoadLine);
    stay({step.loaded + kLaunches, step.second}, ThreadState::running, kLossLine, 5 * kMillisecond);
    recording_.samples.push_back(
        {.time = local(step.second), .device = device_, .utilization_pct = 99, .power_w = 400});
    if (window > 0 && i % window == 0) traced = TracedId::none;
    if (!is_traced || (window > 0 && i % window < static_cast<size_t>(rank % 3))) continue;
    trace(step);
    if (traced == TracedId::none) traced = recording_.traced.add({local(step.begin), 0, process_});
    recording_.traced.edit(traced).end = local(step.second + kLaunches);
  }

  const Interval hang{steps.back().second + kLaunches, steps.back().second + (settings_.at("hang_s") * kSecond)};
  const bool culprit = rank == settings_.at("late");
  if (hang.length() <= 0) return;
  stay({hang.start, hang.start + kMillisecond}, ThreadState::running, kLoadLine);
  stay({hang.start + kMillisecond, hang.end},
       culprit && settings_.at("hang_at_work") == 0 ? ThreadState::lock : ThreadState::running,
       culprit ? kLockLine : kLossLine, 100 * kMillisecond);
  for (Nanos time = hang.start + kSecond; time < hang.end; time += kSecond)
    recording_.samples.push_back(
        {.time = local(time), .device = device_, .utilization_pct = culprit ? 0 : 100, .power_w = 400});
}

/// As the recorder does, a batch of time after another, so that a long file can be read in stretches.
void Writer::write(const std::string& path) {
  constexpr Nanos kBatch = 60 * kSecond;
  recording_.sort();
  const Interval all = recording_.extent();
  const ClockAnchor anchor = recording_.anchors.front();
  Recording rest{.operations = std::move(recording_.operations),
                 .calls = std::move(recording_.calls),
                 .samples = std::move(recording_.samples),
                 .host_samples = std::move(recording_.host_samples)};
  format::Encoder encoder;
  std::ofstream file(path, std::ios::binary);
  for (Nanos from = all.start; from <= all.end; from += kBatch) {
    const auto take = [&](auto table) {
      const auto at = [&](Nanos time) {
        return std::ranges::lower_bound(rest.*table, time, {}, [](const auto& row) { return when(row).start; });
      };
      (recording_.*table).assign(at(from), at(from + kBatch));
    };
    take(&Recording::operations);
    take(&Recording::calls);
    take(&Recording::samples);
    take(&Recording::host_samples);
    recording_.anchors = {{from, anchor.wall_clock + from - anchor.time}};
    file << encoder.drain(recording_);
  }
  if (!(file << encoder.finish() << std::flush)) throw system_error("cannot write " + path);
}

void simulate(const std::filesystem::path& folder, const Settings& settings) {
  std::filesystem::create_directories(folder);
  const auto all = schedule(settings);
  const int64_t per_file = settings.at("per_file");
  for (int64_t first = 0; first < settings.at("ranks"); first += per_file) {
    Writer writer(settings, first / 8);
    for (int64_t rank = first; rank < std::min(first + per_file, settings.at("ranks")); ++rank)
      writer.add_rank(static_cast<int32_t>(rank), all[rank]);
    writer.write(folder / fmt::format("{}-{}-rank{}.gpuwhy", settings.at("job"), settings.at("start_s"), first));
  }
}

}  // namespace
}  // namespace gpuwhy

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  gpuwhy::Settings settings = gpuwhy::defaults();
  for (size_t i = 1; i < words.size(); ++i)
    settings.at(words[i].substr(0, words[i].find('='))) = std::stoll(words[i].substr(words[i].find('=') + 1));
  gpuwhy::simulate(words.at(0), settings);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\nUsage: simulate_job FOLDER [NAME=NUMBER...]\n", error.what());
  return 2;
}
