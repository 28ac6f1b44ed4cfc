#include "trace/driver_hooks.hpp"

#include <atomic>
#include <optional>
#include <set>
#include <vector>

#include "trace/allocations.hpp"
#include "trace/arrival.hpp"
#include "trace/controller.hpp"
#include "trace/dispatch_table.hpp"
#include "trace/driver.hpp"
#include "trace/gate.hpp"
#include "trace/graph_lock.hpp"
#include "trace/graph_timer.hpp"
#include "trace/queues.hpp"
#include "trace/thunks.hpp"
#include "trace/words.hpp"

namespace gpuwhy::trace {
namespace {

/// Driver 595 has about 350 functions to hook.
constexpr size_t kMostHooks = 640;

struct Hook;
using Wrapper = int(const Hook& hook, const Arguments& arguments);

struct Hook {
  const char* name = nullptr;
  uintptr_t* slot = nullptr;
  uintptr_t original = 0;
  Wrapper* wrapper = nullptr;
  Allocations::Rule* allocation = nullptr;
  bool per_thread = false;
  bool launches = false;
  GraphLock::Use graphs{};
  bool adds_node = false;  ///< During a capture.
};

/// How many captures this thread has begun and not ended.
thread_local int own_captures = 0;

std::array<Hook, kMostHooks> hooks;
size_t hook_count = 0;

CUstream meant_by(const Hook& hook, CUstream stream) {
  return stream == nullptr && hook.per_thread ? CU_STREAM_PER_THREAD : stream;
}

CUstream stream_in(const Hook& hook, const Arguments& arguments, size_t index) {
  return meant_by(hook, arguments.get<CUstream>(index));
}

Queues::Capture capture_in(const Hook& hook, const Arguments& arguments) {
  CUstream stream = stream_in(hook, arguments, 0);
  return {stream, stream == CU_STREAM_PER_THREAD ? this_thread() : 0};
}

int allocate(const Hook& hook, const Arguments& arguments) {
  return the<Allocations>().follow(hook.name, hook.allocation, hook.original, arguments);
}

int allocate_managed(const Hook& hook, const Arguments& arguments) {
  const int result = allocate(hook, arguments);
  if (result == CUDA_SUCCESS) quietly([] { the<Controller>().note_managed_allocation(); });
  return result;
}

int begin_capture(const Hook& hook, const Arguments& arguments) {
  bool added = false;
  quietly([&] { added = the<Queues>().begin_capture(capture_in(hook, arguments)); });
  const int result = arguments.pass_to(hook.original);
  if (added && result != CUDA_SUCCESS) the<Queues>().end_capture(capture_in(hook, arguments));
  if (result == CUDA_SUCCESS) ++own_captures;
  return result;
}

// A capture that has been spoilt ends with an error.
int end_capture(const Hook& hook, const Arguments& arguments) {
  const int result = arguments.pass_to(hook.original);
  if (result != CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD) the<Queues>().end_capture(capture_in(hook, arguments));
  if (hook.graphs == GraphLock::Use::change && own_captures > 0) --own_captures;
  if (hook.graphs == GraphLock::Use::change) the<Arrival>().note_end_of_capture();
  return result;
}

int launch_graph(const Hook& hook, const Arguments& arguments) {
  the<Controller>().note_graph_launch();
  const int result = the<GraphTimer>().launch(arguments.get<CUgraphExec>(0), stream_in(hook, arguments, 1),
                                              [&] { return arguments.pass_to(hook.original); });
  the<Controller>().note_graph_launch();  // Kernel records may have been switched meanwhile.
  return result;
}

int destroy_graph(const Hook& hook, const Arguments& arguments) {
  the<GraphTimer>().forget(arguments.get<CUgraphExec>(0));
  return arguments.pass_to(hook.original);
}

int create_context(const Hook& hook, const Arguments& arguments) {
  const int result = arguments.pass_to(hook.original);
  if (result == CUDA_SUCCESS) quietly([&] { the<Queues>().add_context(*arguments.get<CUcontext*>(0)); });
  return result;
}

template <bool Primary>
int destroy_context(const Hook& hook, const Arguments& arguments) {
  the<Queues>().before_destroying();
  the<GraphTimer>().drop_events();
  const int result = arguments.pass_to(hook.original);
  CUcontext destroyed = !Primary && result == CUDA_SUCCESS ? arguments.get<CUcontext>(0) : nullptr;
  quietly([&] {
    unsigned flags = 0;
    int active = 1;
    if (Primary && result == CUDA_SUCCESS) ask(&Driver::primary_state, arguments.get<CUdevice>(0), &flags, &active);
    if (active == 0) the<Allocations>().release_primary(arguments.get<uint32_t>(0));
    if (destroyed != nullptr) the<Allocations>().release_context(destroyed);
  });
  the<Queues>().after_destroying(destroyed);
  return result;
}

int attach_context(const Hook& hook, const Arguments& arguments) {
  const int result = arguments.pass_to(hook.original);
  if (result == CUDA_SUCCESS) the<Queues>().count_use(*arguments.get<CUcontext*>(0), 1);
  return result;
}

// It is deprecated, but is how PyCUDA destroys its contexts.
int detach_context(const Hook& hook, const Arguments& arguments) {
  const bool last = the<Queues>().count_use(arguments.get<CUcontext>(0), -1);
  const int result = last ? destroy_context<false>(hook, arguments) : arguments.pass_to(hook.original);
  if (result != CUDA_SUCCESS) the<Queues>().count_use(arguments.get<CUcontext>(0), 1);
  return result;
}

Wrapper* wrapper_for(std::string_view stem, bool allocates) {
  if (allocates) return stem == "MemAllocManaged" ? allocate_managed : allocate;
  if (stem.starts_with("StreamBegin") && contains_any(stem, {"apture"})) return begin_capture;
  if (stem.starts_with("StreamEndCapture") || stem == "StreamDestroy") return end_capture;
  if (stem == "GraphLaunch") return launch_graph;
  if (stem == "GraphExecDestroy") return destroy_graph;
  if (stem == "CtxCreate") return create_context;
  if (stem == "CtxAttach") return attach_context;
  if (stem == "CtxDetach") return detach_context;
  if (stem == "CtxDestroy") return destroy_context<false>;
  if (stem == "DevicePrimaryCtxRelease" || stem == "DevicePrimaryCtxReset") return destroy_context<true>;
  return nullptr;
}

/// Calls that only ask are left alone. PyTorch makes over 20 of them for each launch.
bool needs_gate(std::string_view stem) {
  if (stem.ends_with("GetFunction")) return true;  // It may load the kernel.
  return starts_with_any(stem,
                         {"Launch",           "Graph",          "Mem",          "Array",          "MipmappedArray",
                          "Stream",           "Event",          "Module",       "Library",        "GreenCtx",
                          "DevicePrimaryCtx", "CtxCreate",      "CtxDestroy",   "CtxAttach",      "CtxDetach",
                          "CtxSynchronize",   "CtxRecordEvent", "CtxWaitEvent", "SignalExternal", "WaitExternal"}) &&
         !contains_any(stem, {"Get", "Query", "IsCapturing", "Graphics"});
}

GraphLock::Use use_of_graphs(std::string_view stem) {
  if (stem == "GraphLaunch") return GraphLock::Use::launch;
  return stem.starts_with("Graph") || contains_any(stem, {"apture"}) ? GraphLock::Use::change : GraphLock::Use::none;
}

[[gnu::noinline]] void show_arrival(const Hook& hook, const Arguments& arguments) {
  const std::string_view stem = stem_of(hook.name);
  const auto note = [&](CUstream stream) {
    quietly([&] { the<Arrival>().note_launch(meant_by(hook, stream), own_captures > 0); });
  };
  if (stem == "GraphLaunch") note(arguments.get<CUstream>(1));
  if (stem == "LaunchKernel" || stem == "LaunchCooperativeKernel") note(arguments.get<CUstream>(8));
  if (const auto* launch = arguments.get<const CUlaunchConfig*>(0); stem == "LaunchKernelEx" && launch != nullptr)
    note(launch->hStream);
}

int on_call(size_t number, const Arguments& arguments) {
  const Hook& hook = hooks[number];
  if (OwnCalls::active() || Gate::is_inside()) return arguments.pass_to(hook.original);
  if (hook.launches) the<Controller>().before_launch(hook.wrapper == launch_graph);
  the<Gate>().watch_exit();
  const Gate::Pass pass(the<Gate>());
  if (hook.launches && !Arrival::is_over()) show_arrival(hook, arguments);
  const bool captured = hook.adds_node && own_captures > 0 && the<Queues>().is_capturing();
  const GraphLock::Turn turn(the<GraphLock>(), captured ? GraphLock::Use::change : hook.graphs);
  return hook.wrapper != nullptr ? hook.wrapper(hook, arguments) : arguments.pass_to(hook.original);
}

uintptr_t thunk_of(size_t number) { return thunk_for<on_call, kMostHooks>(number); }

/// All of them or none: a launch that passed the gate unseen would make every standstill a false one.
std::vector<Hook> plan_hooks(const Library& driver) {
  std::vector<Hook> planned;
  std::set<uintptr_t*> slots;
  for (const Library::Function& function : driver.exported_functions()) {
    const std::string_view stem = stem_of(function.name);
    if (!needs_gate(stem)) continue;
    Hook hook{.name = function.name,
              .slot = dispatch_slot(driver, function.address),
              .allocation = Allocations::rule_for(function.name),
              .per_thread = is_per_thread(function.name),
              .launches = starts_with_any(stem, {"Launch", "GraphLaunch"}),
              .graphs = use_of_graphs(stem),
              .adds_node = starts_with_any(stem, {"Launch", "GraphLaunch", "EventRecord", "StreamWait"}) ||
                           stem.ends_with("Async")};
    if (hook.slot == nullptr || !slots.insert(hook.slot).second || planned.size() == kMostHooks) return {};
    hook.original = *hook.slot;
    hook.wrapper = wrapper_for(stem, hook.allocation != nullptr);
    planned.push_back(hook);
  }
  return planned;
}

}  // namespace

void install_driver_hooks() {
  const auto driver = hook_count == 0 ? Library::holding(driver_function("cuLaunchKernel")) : std::nullopt;
  if (!driver) return;
  // Made now, so that no hook has to.
  the<Driver>(), the<Gate>(), the<Queues>(), the<GraphTimer>(), the<GraphLock>(), the<Allocations>(), the<Arrival>();
  for (const Hook& hook : plan_hooks(*driver)) {
    hooks[hook_count] = hook;
    std::atomic_ref(*hook.slot).store(thunk_of(hook_count++));
  }
}

bool has_driver_hooks() {
  for (size_t i = 0; i < hook_count; ++i) {
    if (*hooks[i].slot != thunk_of(i)) return false;
  }
  return hook_count > 0;
}

}  // namespace gpuwhy::trace
