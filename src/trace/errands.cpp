#include "trace/errands.hpp"

#include <utility>

#include "trace/memory/pools.hpp"
#include "trace/operators/xla_modules.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

// The child of a fork inherits what is pending.
int run_errand(void* errand) {
  if (!OwnCalls::active()) quietly(reinterpret_cast<Errands::Errand*>(errand));
  return 0;
}

}  // namespace

// Looking the functions up takes the loader's lock, so the mutex is not held meanwhile.
const PythonApi* Errands::python() {
  std::unique_lock lock(mutex_);
  if (!python_) {
    lock.unlock();
    const PythonApi found;
    lock.lock();
    if (!python_) python_ = found;
  }
  return python_->is_complete && python_->is_initialized() != 0 ? &*python_ : nullptr;
}

void Errands::prepare() {
  const PythonApi* api = python();
  const std::scoped_lock lock(mutex_);
  if (api != nullptr && !std::exchange(is_prepared_, true))
    api->call_later(run_errand, reinterpret_cast<void*>(register_exit));
}

bool Errands::run_soon(Errand* errand) {
  prepare();
  const PythonApi* api = python();
  const std::scoped_lock lock(mutex_);
  return api != nullptr && !is_exiting_ && api->call_later(run_errand, reinterpret_cast<void*>(errand)) == 0;
}

void Errands::run_last() {
  if (OwnCalls::active()) return;
  quietly([] { the<Pools>().poll(); });
  quietly([] { the<XlaModules>().send(); });
}

// JAX drops its modules in an exit handler of its own, which was registered earlier and so runs later.
void Errands::register_exit() {
  static constexpr int kNoArguments = 4;
  static const PythonApi* const api = the<Errands>().python();
  static PythonApi::Method method{"gpuwhy_last_errands",
                                  [](void*, void*) {
                                    if (!OwnCalls::active()) {
                                      const std::scoped_lock lock(the<Errands>().mutex_);
                                      the<Errands>().is_exiting_ = true;
                                    }
                                    run_last();
                                    return api->make_integer(0);
                                  },
                                  kNoArguments, nullptr};
  if (api == nullptr) return;
  const PythonApi::Gil gil(*api);
  void* atexit = api->item(api->modules(), "atexit");
  if (atexit == nullptr) return;
  const PythonApi::Owned function(*api, api->make_function(&method, nullptr, nullptr));
  if (function) api->release(api->call_method(atexit, "register", "O", function.get()));
}

}  // namespace gpuwhy::trace
