#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "trace/clock.hpp"
#include "trace/cupti.hpp"
#include "trace/link.hpp"

namespace gpuwhy::trace {

/// Turns CUPTI's records into messages.
///
/// The library writes its own newest struct under each kind. No field has moved from 12.0 on, so each is read through
/// the struct that 12.0 has.
class Translator {
 public:
  Translator(const Cupti& cupti, const ClockMap& clock, Link& link) : cupti_(cupti), clock_(clock), link_(link) {}

  /// `of_window` is false for a buffer that holds nothing of a window.
  void translate(uint8_t* buffer, size_t size, bool of_window);

  /// Calls that start in this time are dropped, unless they fail.
  void skip_calls_from(int64_t time) { skipped_ = {time, INT64_MAX}; }
  void skip_calls_until(int64_t time) { skipped_.end = time; }

  /// Posts what was lost since the last call.
  void post_losses();

  /// How many CUPTI has delivered.
  uint64_t operations() const { return operations_; }

  /// Whether a call of the tracer's own thread has come back as a record.
  bool heard_own_call() const { return heard_own_call_; }
  void forget_own_call() { heard_own_call_ = false; }

  bool saw_whole_graph() const { return saw_whole_graph_; }

  /// Whether an operation came without its times since the last `post_losses`.
  bool any_cut_short() const { return untimed_ + unfinished_ > 0; }

  /// The threads that have made a call.
  const std::unordered_set<uint32_t>& calling_threads() const { return calling_threads_; }

 private:
  void dispatch(const CUpti_Activity& record, bool of_window);
  template <class Record>
  void operation(const Record& record, wire::Operation message);
  template <class Record>
  void copy(const Record& record, uint32_t peer);
  void kernel(const CUpti_ActivityKernel9& record);
  void call(const CUpti_ActivityAPI& record, CUpti_CallbackDomain domain);
  void allocation(const CUpti_ActivityMemory3& record);
  void overhead(const CUpti_ActivityOverhead& record);

  template <class Message>
  bool post_event(const Message& message);
  uint32_t name_id(const char* name);
  uint32_t known_device(uint32_t ordinal);
  bool is_skipped(int64_t time) const { return time >= skipped_.start && time < skipped_.end; }
  int64_t time(uint64_t cupti_time) const { return static_cast<int64_t>(cupti_time) + clock_.offset_for(cupti_time); }

  const Cupti& cupti_;
  const ClockMap& clock_;
  Link& link_;

  using NameEntry = std::pair<const std::string, uint32_t>;
  std::unordered_map<std::string, uint32_t> names_;
  std::unordered_map<const char*, const NameEntry*> names_by_address_;
  std::unordered_map<uint64_t, uint32_t> call_names_;
  std::unordered_set<uint32_t> devices_;
  std::unordered_set<uint32_t> calling_threads_;

  uint64_t operations_ = 0;
  int64_t dropped_ = 0;
  int64_t untimed_ = 0;
  int64_t unfinished_ = 0;
  bool dropped_unknown_ = false;
  bool heard_own_call_ = false;
  bool saw_whole_graph_ = false;
  wire::Hole skipped_{INT64_MIN, INT64_MAX};
  wire::Hole hole_{INT64_MAX, INT64_MIN};
};

}  // namespace gpuwhy::trace
