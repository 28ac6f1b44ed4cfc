#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "trace/buffers.hpp"
#include "trace/clock.hpp"
#include "trace/cupti.hpp"
#include "trace/wire.hpp"

namespace gpuwhy::trace {

/// Turns CUPTI's records into the messages of one recording.
///
/// The library writes its own newest struct under each kind. No field has moved from 12.0 on, so each is read through
/// the struct that 12.0 has.
class Translator {
 public:
  /// Allocations come from CUPTI only where the driver has no hooks.
  Translator(const Cupti& cupti, bool reads_allocations) : cupti_(cupti), reads_allocations_(reads_allocations) {}

  /// To be called before each batch of buffers.
  void observe_clock() { cupti_.observe_clock(clock_); }

  /// A buffer that CUPTI has delivered, from where `translate_complete_part` has left off.
  void translate(Buffers::Buffer& buffer);

  /// A buffer that CUPTI withholds, up to its first operation that has not ended. A forced flush would deliver the
  /// buffer, but lose that operation.
  void translate_complete_part(Buffers::Buffer& buffer);

  /// Posts what was lost since the last call.
  void post_losses();

 private:
  void dispatch(const CUpti_Activity& record);
  template <class Record>
  void operation(const Record& record, wire::Operation message);
  template <class Record>
  void copy(const Record& record, uint32_t peer);
  void kernel(const CUpti_ActivityKernel9& record);
  void allocation(const CUpti_ActivityMemory3& record);
  void migration(const CUpti_ActivityUnifiedMemoryCounter2& record);
  void overhead(const CUpti_ActivityOverhead& record);

  uint32_t name_id(const char* name);
  int64_t time(uint64_t cupti_time) const { return static_cast<int64_t>(cupti_time) + clock_.offset_for(cupti_time); }

  const Cupti& cupti_;
  bool reads_allocations_;
  ClockMap clock_;

  using NameEntry = std::pair<const std::string, uint32_t>;
  std::unordered_map<std::string, uint32_t> names_;
  std::unordered_map<const char*, const NameEntry*> names_by_address_;

  int64_t untimed_ = 0;
  int64_t unfinished_ = 0;
  bool dropped_unknown_ = false;
  wire::Hole hole_{INT64_MAX, INT64_MIN};
};

}  // namespace gpuwhy::trace
