#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include <cstdint>
#include <optional>
#include <string>

#include "trace/clock.hpp"

namespace gpuwhy::trace {

/// libcupti, loaded at run time, with what is known of its releases. It is called through the addresses that it had
/// before the tracer redirected its other clients.
class Cupti {
 public:
  /// Loads the best copy for GPUs of that major compute capability and up. Returns why there is none, or nothing.
  std::string open(int oldest_gpu);
  bool is_open() const { return library_ != nullptr; }

  /// Whether another client has had CUPTI running. Only the first call after `open` can tell, and it starts CUPTI.
  bool has_earlier_client() const;

  /// Subscribes and switches the records on. Where nothing has started CUPTI, that waits for the GPU.
  CUptiResult attach(CUpti_CallbackFunc callback, bool with_allocations);
  /// Has a record written for each context and stream that there is, and will be.
  void describe_contexts() const;

  void enable_callback(CUpti_CallbackDomain domain, uint32_t id) const;
  void disable_callbacks() const;

  /// The records of operations.
  CUptiResult switch_records(bool on) const;
  void enable_kernel_records() const;

  /// The records of migrations of managed memory. Switch them on only after CUPTI, since it last started, has seen such
  /// memory allocated. Otherwise it records none, and hangs for 2 s as they are switched off.
  CUptiResult switch_migrations(bool on) const;

  /// Takes CUPTI out of the process. It waits for the GPU, and loses what was not flushed.
  void finalize();

  /// Undoes what it can of `attach` without finalizing, for another client.
  void release();

  /// Delivers the buffers whose records are all complete, or with `forced` all of them.
  void flush(bool forced) const;

  /// Before 12.4 Update 1, finalizing crashed programs with graphs. PyTorch trusts it from 12.6.
  bool can_finalize_graphs() const { return version_ >= 24; }

  /// 13.0 before Update 1 can deadlock as kernel records are switched off, and crash in a flush.
  bool can_switch_while_running() const { return version_ != 130000; }

  void observe_clock(ClockMap& clock) const;

  /// Steps `record`, which starts null, through a buffer, as far as its records are complete.
  bool next_record(uint8_t* buffer, size_t size, CUpti_Activity** record) const;

  /// The records that CUPTI dropped since the last call, or -1 where it will not say.
  int64_t take_dropped() const;

  /// Null for an unknown call.
  const char* call_name(CUpti_CallbackDomain domain, uint32_t id) const;
  std::optional<uint32_t> stream_id(CUcontext context, CUstream stream, bool per_thread) const;

  /// A sentence for the user.
  std::string explain(CUptiResult result) const;

  const void* some_function() const { return reinterpret_cast<const void*>(api_.get_version); }
  bool was_loaded() const { return was_loaded_; }
  const std::string& path() const { return path_; }
  uint32_t version() const { return version_; }

 private:
  void* load(const std::string& path);
  CUptiResult share_buffers() const;

  struct Api {
    decltype(&cuptiGetVersion) get_version;
    decltype(&cuptiGetResultString) result_string;
    decltype(&cuptiGetTimestamp) timestamp;
    decltype(&cuptiSubscribe) subscribe;
    decltype(&cuptiUnsubscribe) unsubscribe;
    decltype(&cuptiFinalize) finalize;
    decltype(&cuptiEnableCallback) enable_callback;
    decltype(&cuptiEnableAllDomains) enable_all_callbacks;
    decltype(&cuptiGetCallbackName) callback_name;
    decltype(&cuptiGetStreamIdEx) stream_id;
    decltype(&cuptiSetThreadIdType) set_thread_id_type;
    decltype(&cuptiActivityGetAttribute) get_attribute;
    decltype(&cuptiActivitySetAttribute) set_attribute;
    decltype(&cuptiActivityRegisterCallbacks) register_callbacks;
    decltype(&cuptiActivityEnable) enable;
    decltype(&cuptiActivityDisable) disable;
    decltype(&cuptiActivityConfigureUnifiedMemoryCounter) configure_counters;
    decltype(&cuptiActivityFlushAll) flush_all;
    decltype(&cuptiActivityGetNextRecord) next_record;
    decltype(&cuptiActivityGetNumDroppedRecords) dropped_records;
    // These may be missing. The last is newer than the headers may be.
    decltype(&cuptiActivityEnableAndDump) enable_and_dump;
    CUptiResult (*enabled_kinds)(CUpti_SubscriberHandle, CUpti_ActivityKind*, uint32_t* room, uint32_t* count);
  };

  Api api_{};
  void* library_ = nullptr;
  std::string path_;
  uint32_t version_ = 0;
  int oldest_gpu_ = 0;
  bool was_loaded_ = false;  ///< By the program.
  bool with_allocations_ = false;
  CUpti_SubscriberHandle subscriber_ = nullptr;
};

}  // namespace gpuwhy::trace
