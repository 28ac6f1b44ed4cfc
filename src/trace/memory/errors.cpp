#include "trace/memory/errors.hpp"

#include <array>

#include "base/text.hpp"
#include "trace/call_sites.hpp"
#include "trace/driver.hpp"
#include "trace/errands.hpp"
#include "trace/library.hpp"
#include "trace/memory/pools.hpp"
#include "trace/memory/tensors.hpp"
#include "trace/outbox.hpp"
#include "trace/python_objects.hpp"

namespace gpuwhy::trace {
namespace {

struct Raiser {
  std::string_view framework;
  std::string_view library;               ///< A part of the path of the binary that raises its errors.
  std::array<std::string_view, 3> signs;  ///< That an error is of a GPU's memory, and not of the host's.
};

constexpr Raiser kRaisers[] = {
    {"pytorch", "/libtorch_python.so", {"CUDA out of memory", "CUDA error: out of memory", "_STATUS_ALLOC_FAILED"}},
    {"jax", "/jaxlib/libjax_common.so", {"Out of memory while trying to allocate", "CUDA_ERROR_OUT_OF_MEMORY"}},
    {"cupy", "/cupy/cuda/memory.", {"Out of memory allocating"}}};

/// Asking the allocators can itself raise an error.
thread_local bool is_reporting = false;

void (*set_error_text)(void*, const char*) = nullptr;
void (*set_error_object)(void*, void*) = nullptr;

void report_error(const Raiser& raiser, std::string_view message) {
  constexpr size_t kLongestMessage = 400;
  message = message.substr(0, kLongestMessage);
  if (std::ranges::none_of(raiser.signs, [&](auto sign) { return !sign.empty() && contains(message, sign); })) return;
  is_reporting = true;
  quietly([] { the<Pools>().poll(); });
  is_reporting = false;
  the<Tensors>().post_samples();
  wire::MemoryFailure failure = failure_here(wire::FailureSource::python);
  failure.site = the<CallSites>().here();
  outbox().post(failure, std::string(raiser.framework).append(1, '\0').append(message));
}

bool hears_errors() { return outbox().is_open() && !OwnCalls::active() && !is_reporting; }

template <size_t Number>
void on_error_text(void* type, const char* message) {
  if (message != nullptr && hears_errors()) quietly([&] { report_error(kRaisers[Number], message); });
  set_error_text(type, message);
}

// Only errors of these few types are asked for their text.
void report_error_object(const Raiser& raiser, void* error) {
  const PythonApi* python = the<Errands>().python();
  if (python == nullptr ||
      !contains_any(cpython::type_name(error), {"OutOfMemoryError", "JaxRuntimeError", "AcceleratorError"}))
    return;
  const PythonApi::Gil gil(*python);
  const PythonApi::Owned text(*python, python->to_string(error));
  if (const char* message = text ? python->text(text.get(), nullptr) : nullptr) report_error(raiser, message);
}

template <size_t Number>
void on_error_object(void* type, void* error) {
  if (error != nullptr && hears_errors()) quietly([&] { report_error_object(kRaisers[Number], error); });
  set_error_object(type, error);
}

template <size_t Number>
void hook_errors_of(const Library& library) {
  if (!contains(library.path(), kRaisers[Number].library) || library.pin() == nullptr) return;
  library.replace_import("PyErr_SetString", reinterpret_cast<uintptr_t>(on_error_text<Number>));
  library.replace_import("PyErr_SetObject", reinterpret_cast<uintptr_t>(on_error_object<Number>));
  the<Pools>().note_framework(kRaisers[Number].framework != "pytorch");
}

}  // namespace

void install_error_hooks() {
  if (set_error_text == nullptr) {
    set_error_object = reinterpret_cast<decltype(set_error_object)>(dlsym(RTLD_DEFAULT, "PyErr_SetObject"));
    set_error_text = reinterpret_cast<decltype(set_error_text)>(dlsym(RTLD_DEFAULT, "PyErr_SetString"));
  }
  if (set_error_text == nullptr || set_error_object == nullptr) return;
  for (const Library& library : Library::all()) {
    hook_errors_of<0>(library);
    hook_errors_of<1>(library);
    hook_errors_of<2>(library);
  }
}

}  // namespace gpuwhy::trace
