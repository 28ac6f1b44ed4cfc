#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include <cstdint>
#include <string>

#include "trace/clock.hpp"

namespace gpuwhy::trace {

struct TraceOptions {
  bool graph_nodes = false;
  bool all_calls = false;
  bool late = false;
  int oldest_gpu = 0;  ///< As in `wire::Configure`.
};

/// libcupti, loaded at run time. Call nothing here with a lock held: CUPTI calls back under a lock of its own.
///
/// It holds no subscription, so that the program's own profiler can take one.
class Cupti {
 public:
  /// Loads the best copy. Returns why there is no usable one, or nothing.
  std::string open(const TraceOptions& options, CUpti_BuffersCallbackRequestFunc request,
                   CUpti_BuffersCallbackCompleteFunc complete);

  /// Whether the program asked CUPTI for records before CUDA started. Only the first call after `open` can tell.
  bool has_earlier_client() const;

  /// Starts recording allocations, streams and calls. Returns why it could not, or nothing.
  std::string start();

  /// Takes CUPTI back from a client that has left. False where that is not safe.
  bool reclaim();

  /// Switches operations. Returns why it could not, or nothing.
  std::string trace(bool on);

  /// Switches everything off.
  void stop();

  /// Whether another tool holds CUPTI's subscription. Where none does, this takes it for a moment, which can crash a
  /// thread that is inside a hooked call.
  bool has_other_client() const;

  /// With a buffer for each thread, which is the default from CUDA 13, a flush can crash a thread that is recording.
  bool has_thread_buffers() const;

  /// Whether a session of this process has ever registered our callbacks.
  static bool was_claimed();

  /// Has a record of each device written, for whichever client holds CUPTI. It needs no context and hooks no call.
  void dump_devices() const;

  /// Delivers the buffers whose records are all complete, or with `forced` all of them.
  void flush(bool forced) const;

  void observe_clock(ClockMap& clock) const;

  /// Steps `record`, which starts null, through a delivered buffer.
  bool next_record(uint8_t* buffer, size_t size, CUpti_Activity** record) const;

  /// The records that CUPTI dropped since the last call, or -1 where it will not say.
  int64_t take_dropped() const;

  /// Null for an unknown call.
  const char* call_name(CUpti_CallbackDomain domain, uint32_t id) const;

  /// Whether the call is one that the diagnosis needs, or all calls were asked for.
  bool wants_call(const char* name) const;

  const std::string& path() const { return path_; }
  uint32_t version() const { return version_; }

 private:
  bool load(const std::string& path);
  bool share_buffers() const;
  CUptiResult claim(bool late);
  CUptiResult enable(CUpti_ActivityKind kind, bool on) const;
  void enable_calls(bool singly);
  void unhook_queries() const;

  /// Switches the `wanted` calls on, or all the others off.
  void switch_calls(bool wanted) const;
  std::string failure(const char* action, CUptiResult result) const;

  struct Api {
    decltype(&cuptiGetVersion) get_version;
    decltype(&cuptiGetResultString) result_string;
    decltype(&cuptiGetTimestamp) timestamp;
    decltype(&cuptiSubscribe) subscribe;
    decltype(&cuptiUnsubscribe) unsubscribe;
    decltype(&cuptiGetCallbackName) callback_name;
    decltype(&cuptiSetThreadIdType) set_thread_id_type;
    decltype(&cuptiActivityGetAttribute) get_attribute;
    decltype(&cuptiActivitySetAttribute) set_attribute;
    decltype(&cuptiActivityRegisterCallbacks) register_callbacks;
    decltype(&cuptiActivityEnable) enable;
    decltype(&cuptiActivityDisable) disable;
    decltype(&cuptiActivityFlushAll) flush_all;
    decltype(&cuptiActivityGetNextRecord) next_record;
    decltype(&cuptiActivityGetNumDroppedRecords) dropped_records;
    // These may be missing: the first two came in 12.5, and the last is newer than the headers may be.
    decltype(&cuptiActivityEnableRuntimeApi) enable_runtime_call;
    decltype(&cuptiActivityEnableDriverApi) enable_driver_call;
    decltype(&cuptiActivityEnableAndDump) enable_and_dump;
    CUptiResult (*enabled_kinds)(CUpti_SubscriberHandle, CUpti_ActivityKind*, uint32_t* room, uint32_t* count);
  };

  Api api_{};
  TraceOptions options_;
  CUpti_BuffersCallbackRequestFunc request_ = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete_ = nullptr;
  std::string path_;
  uint32_t version_ = 0;
  bool was_loaded_ = false;  ///< By the program.
  bool calls_filtered_ = false;
};

}  // namespace gpuwhy::trace
