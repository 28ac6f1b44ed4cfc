// A memory snapshot of PyTorch's has the allocator's blocks as they were at the end, and the last of its actions. What
// was live before those actions follows from the two. They then go through the ledger that gpuwhy's own recordings do.
#include <ranges>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "import/importers.hpp"
#include "import/pickle.hpp"
#include "import/traces.hpp"
#include "memory/caching_allocator.hpp"
#include "memory/tensor_ledger.hpp"
#include "model/interner.hpp"
#include "model/names.hpp"

namespace gpuwhy {
namespace {

class SnapshotReader {
 public:
  explicit SnapshotReader(std::string_view bytes) : pickle_(bytes) {}

  Recording read() {
    // Before PyTorch 2.1 it is only the list of segments.
    const Value root = pickle_.root();
    const Value segments = pickle_.items(root).empty() ? pickle_.get(root, "segments") : root;
    const std::span traces = pickle_.items(pickle_.get(root, "device_traces"));
    std::map<int64_t, Gpu> gpus;
    for (const Value segment : pickle_.items(segments)) {
      if (!pickle_.integer(pickle_.get(segment, "total_size"))) continue;
      gpus[std::clamp<int64_t>(integer(segment, "device"), 0, kMostGpus)].segments.push_back(segment);
    }
    for (size_t i = 0; i < std::min<size_t>(traces.size(), kMostGpus); ++i) {
      if (!pickle_.items(traces[i]).empty()) gpus[static_cast<int64_t>(i)].actions = pickle_.items(traces[i]);
    }
    if (gpus.empty()) {
      throw Error(segments != 0 && segments != root ? "it is a memory snapshot of a process that held no memory"
                                                    : "it is a pickle, but no memory snapshot of PyTorch's");
    }
    recording_.add_fact(FactKey::source, "a memory snapshot of PyTorch's");
    recording_.add_fact(FactKey::framework, "pytorch");
    process_ = recording_.processes.add({.opened_gpu = true});
    NumberedDevices devices(recording_);
    for (const auto& [index, gpu] : gpus) replay(gpu, devices(index));
    if (!has_times_) recording_.add_fact(FactKey::times, "assumed");
    if (recording_.frames.empty()) {
      recording_.add_notice(
          "The snapshot has no stacks, so its tensors have neither parts nor lines. Call "
          "torch.cuda.memory._record_memory_history() as the program starts.");
      recording_.holdings.clear();
      for (TensorSample& each : recording_.tensor_samples)
        each.weights_bytes = each.gradients_bytes = each.optimizer_bytes = each.activations_bytes = {};
    }
    return std::move(recording_);
  }

 private:
  using Value = Pickle::Value;
  static constexpr int64_t kMostGpus = 255;
  static constexpr size_t kMostSamples = 2000;

  struct Gpu {
    std::vector<Value> segments;
    std::span<const Value> actions;
  };
  struct Block {
    uint64_t bytes = 0;
    Value frames = 0;
  };
  struct Site {
    StackId stack{};
    bool in_backward = false;
  };

  int64_t integer(Value row, std::string_view key) const { return pickle_.integer(pickle_.get(row, key)).value_or(0); }
  std::string_view text(Value row, std::string_view key) const { return pickle_.text(pickle_.get(row, key)); }
  uint64_t address(Value row, std::string_view key) const { return static_cast<uint64_t>(integer(row, key)); }

  uint64_t size(Value row, std::string_view key) const {
    return CachingAllocator::rounded(
        static_cast<uint64_t>(std::clamp<int64_t>(integer(row, key), 0, int64_t{1} << 44)));
  }

  // Autograd's thread has no frames of Python's, unless it computes something again.
  Site site_of(Value frames) {
    const auto [entry, added] = sites_.try_emplace(frames);
    Site& site = entry->second;
    if (!added) return site;
    for (const Value frame : pickle_.items(frames) | std::views::reverse) {
      const std::string_view file = text(frame, "filename");
      site.in_backward |= contains(text(frame, "name"), "autograd::Engine::evaluate_function");
      if (!file.ends_with(".py") && !file.starts_with('<')) continue;
      const auto [known, is_new] = frames_.try_emplace(frame);
      if (is_new) {
        known->second = interner_.frame({.function = recording_.strings.intern(text(frame, "name")),
                                         .file = recording_.strings.intern(file),
                                         .line = static_cast<uint32_t>(integer(frame, "line")),
                                         .language = Language::python,
                                         .user = is_user_source(file)});
      }
      site.stack = interner_.stack(known->second, site.stack);
    }
    site.in_backward |= site.stack == StackId::none;
    return site;
  }

  /// Runs the actions backwards from the end. A block that they free has the stack of its release, which is not kept.
  std::pair<std::map<uint64_t, Block>, double> state_before(const Gpu& gpu) const {
    std::map<uint64_t, Block> live;
    double reserved = 0;
    for (const Value segment : gpu.segments) {
      reserved += static_cast<double>(size(segment, "total_size"));
      uint64_t next = address(segment, "address");
      for (const Value block : pickle_.items(pickle_.get(segment, "blocks"))) {
        const uint64_t at = std::exchange(next, next + size(block, "size"));
        if (text(block, "state") != "active_allocated") continue;
        live[at] = {size(block, integer(block, "requested_size") > 0 ? "requested_size" : "size"),
                    pickle_.get(block, "frames")};
      }
    }
    for (const Value action : gpu.actions | std::views::reverse) {
      const std::string_view name = text(action, "action");
      if (name == "alloc") live.erase(address(action, "addr"));
      if (name == "free_requested") live[address(action, "addr")] = {size(action, "size")};
      reserved -= reserved_by(action);
    }
    return {live, std::max(reserved, 0.0)};
  }

  double reserved_by(Value action) const {
    const std::string_view name = text(action, "action");
    const auto bytes = static_cast<double>(size(action, "size"));
    return name == "segment_alloc" || name == "segment_map" ? bytes : name.starts_with("segment_") ? -bytes : 0;
  }

  Nanos time_of(Value action, Nanos before) {
    const int64_t microseconds = std::clamp<int64_t>(integer(action, "time_us"), 0, kForever / kMicrosecond);
    if (microseconds == 0) return before + kMicrosecond;
    if (!std::exchange(has_times_, true)) recording_.anchors.push_back({0, origin_ = microseconds * kMicrosecond});
    return std::max((microseconds * kMicrosecond) - origin_, before + 1);
  }

  /// The first allocation from that action on, or None.
  Value next_allocation(std::span<const Value> actions, size_t from, size_t& cursor) const {
    cursor = std::max(cursor, from);
    while (cursor < actions.size() && text(actions[cursor], "action") != "alloc") ++cursor;
    return cursor < actions.size() ? actions[cursor] : 0;
  }

  void replay(const Gpu& gpu, DeviceId device) {
    TensorLedger ledger(process_, device);
    auto [blocks, reserved] = state_before(gpu);
    TensorSample sample{.process = process_, .device = device, .framework = recording_.strings.intern("pytorch")};
    uint64_t live = 0;
    const auto allocate = [&](uint64_t at, uint64_t bytes, Site site, bool was_there) {
      live += bytes;
      ledger.allocate(recording_, {.time = sample.time,
                                   .address = at,
                                   .bytes = bytes,
                                   .live = live,
                                   .site = static_cast<uint32_t>(site.stack),
                                   .stack = site.stack,
                                   .in_backward = site.in_backward,
                                   .records_gradients = site.in_backward,
                                   .is_out_of_order = was_there});
    };
    for (const auto& [at, block] : blocks)
      allocate(at, block.bytes, block.frames != 0 ? site_of(block.frames) : Site(), true);

    size_t cursor = 0;
    bool in_backward = false;
    for (size_t i = 0; i <= gpu.actions.size(); ++i) {
      sample.live_bytes = static_cast<double>(live);
      sample.least_bytes = std::fmin(*sample.least_bytes, *sample.live_bytes);
      sample.most_bytes = std::fmax(*sample.most_bytes, *sample.live_bytes);
      sample.peak_bytes = std::fmax(*sample.peak_bytes, *sample.live_bytes);
      sample.reserved_bytes = std::fmax(*sample.reserved_bytes, reserved);
      if (i == gpu.actions.size() || i % ((gpu.actions.size() / kMostSamples) + 1) == 0) {
        ledger.add_parts(sample);
        recording_.tensor_samples.push_back(sample);
        sample.least_bytes = sample.most_bytes = sample.live_bytes;
        sample.reserved_bytes = reserved;
      }
      if (i == gpu.actions.size()) break;

      const Value action = gpu.actions[i];
      const std::string_view name = text(action, "action");
      const Value next = next_allocation(gpu.actions, i + 1, cursor);
      const Site next_site = next != 0 ? site_of(pickle_.get(next, "frames")) : Site();
      sample.time = time_of(action, sample.time);
      reserved += reserved_by(action);
      if (name == "alloc" && blocks.try_emplace(address(action, "addr"), Block{size(action, "size")}).second) {
        const Site site = site_of(pickle_.get(action, "frames"));
        in_backward = site.in_backward;
        allocate(address(action, "addr"), size(action, "size"), site, false);
      } else if (name == "free_requested") {
        if (const auto block = blocks.extract(address(action, "addr"))) live -= block.mapped().bytes;
        ledger.release(sample.time, address(action, "addr"), in_backward && next_site.in_backward);
      } else if (name == "oom") {
        // cuDNN asks again at once, for a smaller workspace.
        const StackId stack = site_of(pickle_.get(action, "frames")).stack;
        if (next == 0 || next_site.stack != stack) add_failure(ledger, sample, action, stack, reserved);
      }
    }
    ledger.write_rest(recording_);
  }

  void add_failure(const TensorLedger& ledger, const TensorSample& now, Value action, StackId stack, double reserved) {
    recording_.memory_failures.push_back({.time = now.time,
                                          .process = process_,
                                          .device = now.device,
                                          .framework = now.framework,
                                          .stack = stack,
                                          .requested_bytes = static_cast<double>(size(action, "size")),
                                          .live_bytes = now.live_bytes,
                                          .reserved_bytes = reserved,
                                          .free_bytes = static_cast<double>(size(action, "device_free"))});
    if (keeps_holdings(++failures_))
      std::ranges::copy(ledger.holdings_at(recording_.memory_failures.back()), std::back_inserter(recording_.holdings));
  }

  Pickle pickle_;
  Recording recording_;
  Interner interner_{recording_};
  ProcessId process_{};
  std::unordered_map<Value, Site> sites_;
  std::unordered_map<Value, FrameId> frames_;
  Nanos origin_ = 0;
  bool has_times_ = false;
  size_t failures_ = 0;
};

/// From protocol 2 on, a pickle begins with that number.
bool is_pickle(Source& source) {
  const std::string_view head = source.input.head();
  return head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
}

Opened read_snapshot(Source& source) { return SnapshotReader(source.input.read_all()).read(); }

}  // namespace

const Importer kTorchSnapshotImporter{
    .kind = "a memory snapshot", .tool = "PyTorch", .recognises = is_pickle, .read = read_snapshot};

}  // namespace gpuwhy
