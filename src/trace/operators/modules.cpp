#include "trace/operators/modules.hpp"

#include <algorithm>
#include <cctype>

#include "trace/call_sites.hpp"
#include "trace/library.hpp"
#include "trace/memory/tensors.hpp"
#include "trace/outbox.hpp"
#include "trace/python_objects.hpp"

namespace gpuwhy::trace {
namespace {

constexpr size_t kMostModules = 200'000;
constexpr int kDeepestModule = 64;

uintptr_t python_type(uintptr_t object) { return *pointer_to<const uintptr_t>(object + cpython::kObjectType); }

std::string python_type_name(uintptr_t object) { return cpython::type_name(pointer_to<void>(object)); }

void identify_tensor(const Torch& torch, void* object, uint32_t module, bool is_state) {
  if (const Torch::Storage storage = torch.storage_of_python(reinterpret_cast<uintptr_t>(object)); storage.address != 0)
    the<Tensors>().identify(
        {.address = storage.address, .bytes = storage.bytes, .module = module, .is_state = is_state ? 1U : 0U});
}

}  // namespace

Modules::Known* Modules::find(uintptr_t module) {
  const auto found = known_.find(module);
  return found != known_.end() && found->second.type == python_type(module) ? &found->second : nullptr;
}

uint32_t Modules::number_of(Known& known) {
  if (known.number != 0) return known.number;
  const auto [entry, added] = numbers_.try_emplace(known.path, numbers_.size() + 1);
  if (added) outbox().post(wire::Module{entry->second}, entry->first);
  return known.number = entry->second;
}

uint32_t Modules::here(const Torch* torch) {
  std::array<uintptr_t, kDeepestModule> room{};
  const std::span chain = the<CallSites>().receivers("/nn/modules/", "_wrapped_call_impl", room);
  if (chain.empty()) return 0;
  std::unique_lock lock(mutex_);
  const bool may_learn = torch != nullptr && python_.is_complete && known_.size() < kMostModules;
  for (size_t i = chain.size(); may_learn && i-- > 0;) {
    if (find(chain[i]) != nullptr) continue;
    lock.unlock();
    learn(*torch, chain[i], i + 1 < chain.size() ? chain[i + 1] : 0);
    lock.lock();
  }
  Known* known = find(chain.front());
  return known != nullptr ? number_of(*known) : 0;
}

// Any operator may take the GIL, as it does to free a tensor, so this is no new hazard to the locks that it holds.
void Modules::learn(const Torch& torch, uintptr_t module, uintptr_t parent) {
  const PythonApi::Gil gil(python_);
  const std::scoped_lock lock(mutex_);
  ++walks_;
  const Known* outer = parent != 0 ? find(parent) : nullptr;
  const std::string path = outer != nullptr ? outer->path.substr(0, outer->path.find('\0')) + "." : "";
  walk(torch, module, path + python_type_name(module), 0, parent == 0);
}

// A model's names replace those that its parts got when they were called alone. Its own is that of its class, which is
// also put before children that have only numbers.
void Modules::walk(const Torch& torch, uintptr_t module, const std::string& path, int depth, bool is_model) {
  const Known* before = find(module);
  if ((before != nullptr && (before->walk == walks_ || !is_model)) || depth == kDeepestModule) return;
  Known& known = known_[module] = {python_type(module), walks_, 0, path + '\0' + python_type_name(module)};
  for (const char* table : {"_parameters", "_buffers"}) {
    python_.for_each_entry(python_.member(pointer_to<void>(module), table),
                           [&](void*, void* tensor) { identify_tensor(torch, tensor, number_of(known), false); });
  }
  python_.for_each_entry(python_.member(pointer_to<void>(module), "_modules"), [&](void* key, void* child) {
    const char* name = python_.text(key, nullptr);
    const auto address = reinterpret_cast<uintptr_t>(child);
    if (name == nullptr || python_type_name(address) == "NoneType") return;
    const bool bare = is_model && depth == 0 && std::isdigit(static_cast<unsigned char>(*name)) == 0;
    walk(torch, address, bare ? name : path + "." + name, depth + 1, is_model);
  });
}

void Modules::identify_state(const Torch& torch) {
  std::array<uintptr_t, 1> optimizer{};
  if (!python_.is_complete || the<CallSites>().receivers("/torch/optim/", "step", optimizer).empty()) return;
  if (const std::scoped_lock lock(mutex_); !optimizers_.insert(optimizer[0]).second) return;
  const PythonApi::Gil gil(python_);
  python_.for_each_entry(python_.member(pointer_to<void>(optimizer[0]), "state"), [&](void*, void* state) {
    python_.for_each_entry(state, [&](void*, void* tensor) { identify_tensor(torch, tensor, 0, true); });
  });
}

void Modules::forget_addresses() {
  const std::scoped_lock lock(mutex_);
  known_ = {};
  optimizers_ = {};
}

void Modules::reset() {
  const std::scoped_lock lock(mutex_);
  known_ = {};
  optimizers_ = {};
  numbers_ = {};
}

}  // namespace gpuwhy::trace
