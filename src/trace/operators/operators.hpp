#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "trace/operators/burst.hpp"
#include "trace/operators/modules.hpp"
#include "trace/operators/torch.hpp"
#include "trace/wire.hpp"

namespace gpuwhy::trace {

/// False where the user has set GPUWHY_OPERATORS=off.
bool operators_are_wanted();

/// Labels launches with the PyTorch operator that made them, in short bursts inside a window.
///
/// A burst begins when the program launches from a new Python stack, or runs a kernel or a grid that it has not run
/// before. Between bursts PyTorch has no callback of the tracer's.
class Operators {
 public:
  /// Forgets all that was seen, for a new recording or for none.
  void reset();
  void set_window(bool open);

  /// On the tracer's thread: looks for PyTorch, and begins a burst that is due.
  void advance();

  /// On the tracer's thread. `key` stands for a kernel's name and grid.
  void note_kernel(uint64_t key, uint32_t correlation);

  /// On the thread that made the call, which has queued work.
  void note_launch(const wire::Call& call) {
    if (on_.load(std::memory_order_relaxed) || call.site > newest_site_.load(std::memory_order_relaxed))
      follow_launch(call);
  }

  /// On the thread that allocates: adds its module, and in a burst what its operator reads.
  void describe(wire::TensorMade& made);

 private:
  /// Where an operator was called in the forward pass.
  struct Origin {
    uint32_t module = 0;
    uint32_t site = 0;
  };
  struct Open;
  struct Thread;

  static Thread& this_threads();
  static Torch::NoContext on_start(Torch::Record record);
  static void on_end(Torch::Record record, void* context);
  void start(Torch::Record record);
  void end(Torch::Record record);
  Origin origin_here(wire::Pass pass, bool may_wait);
  wire::Pass pass_here(const Open* parent) const;
  void follow_launch(const wire::Call& call);
  void post_run(uint32_t run, wire::Operator message, const std::string& text, size_t names);

  // With the mutex held.
  void begin_burst();
  void switch_hooks();

  std::optional<Torch> torch_;  ///< Is set once, before the first hook.
  Modules modules_;
  std::atomic<bool> on_{false};
  std::atomic<uint32_t> switches_{0};
  std::atomic<uint32_t> newest_site_{0};
  std::atomic<uint32_t> runs_{0};
  std::atomic<uint64_t> calls_{0};  ///< Of operators, in this burst.

  std::mutex mutex_;
  bool looked_ = false;
  bool window_open_ = false;
  uint64_t handle_ = 0;

  struct Recording {
    bool has_news = false;  ///< A burst is due.
    bool told = false;      ///< That there are no hooks for this PyTorch.
    std::optional<Burst> burst;
    uint64_t labels = 0;
    uint32_t last_labelled = 0;
    int64_t quiet_until = 0;
    int64_t quiet_for = 0;
    std::unordered_set<uint64_t> kernels;
    std::unordered_map<uint64_t, uint32_t> operators;
    std::unordered_map<uint64_t, Origin> origins;  ///< By node.
  };
  Recording recording_;
};

}  // namespace gpuwhy::trace
