#include "record/native_stacks.hpp"

#include <cctype>
#include <utility>

#include "base/text.hpp"
#include "model/names.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kMostQueued = 2048;
constexpr size_t kMostCachedStacks = 100'000;

bool is_launch_stub(const NativeFrame& frame) { return contains(frame.function, "__device_stub_"); }

bool is_users(const NativeFrame& frame) {
  const std::string_view library = base_name(frame.module);
  if (starts_with_any(frame.module, {"[", "/lib", "/usr/lib", "/usr/local/cuda", "/usr/local/nvidia"}) ||
      contains_any(frame.module, {"/site-packages/", "/dist-packages/"}) ||
      starts_with_any(library,
                      {"libcu", "libnv", "libnccl", "libstdc++", "libgcc", "libgomp", "libpython", "libgpuwhy"})) {
    return false;
  }
  if (!frame.file.empty()) return is_user_source(frame.file);
  // With no debug information, only the name tells the program's functions from the CUDA runtime linked into it.
  const std::string_view name = frame.function;
  const bool is_driver_call =
      name.size() > 2 && name.starts_with("cu") && std::isupper(static_cast<unsigned char>(name[2])) != 0;
  return !name.empty() && !is_driver_call &&
         !starts_with_any(name, {"_", "cuda", "libcudart", "cublas", "std::", "thrust::", "cub::"});
}

}  // namespace

void NativeStacks::submit(const HostSample& sample, StackSnapshot snapshot) {
  const std::scoped_lock lock(mutex_);
  if (queue_.size() >= kMostQueued) snapshot = {};
  queue_.emplace_back(sample, std::move(snapshot));
}

void NativeStacks::submit_modules(ProcessId process, std::string maps) {
  const std::scoped_lock lock(mutex_);
  queued_modules_[process] = std::move(maps);
}

void NativeStacks::set_modules(ProcessId process, std::string_view maps) {
  Program& program = programs_[process];
  program.unwinder.set_modules(maps);
  program.frames.clear();
  program.stacks.clear();
}

void NativeStacks::forget(ProcessId process) {
  unwind_queued();
  programs_.erase(process);
}

void NativeStacks::unwind_queued() {
  std::unique_lock lock(mutex_);
  auto queued = std::exchange(queue_, {});
  const auto modules = std::exchange(queued_modules_, {});
  lock.unlock();
  for (const auto& [process, maps] : modules) set_modules(process, maps);
  for (auto& [sample, snapshot] : queued) {
    if (const auto program = programs_.find(sample.process); program != programs_.end()) {
      sample.stack = intern(program->second, program->second.unwinder.unwind(snapshot));
    }
    journal_.open().recording.host_samples.push_back(sample);
  }
}

StackId NativeStacks::stack_of_call(ProcessId process, const std::vector<Address>& addresses) {
  const auto program = programs_.find(process);
  if (program == programs_.end()) return StackId::none;
  const auto is_callers = [&](Address address) {
    return !starts_with_any(base_name(program->second.unwinder.module_of(address)), {"libgpuwhy_trace", "libcupti"});
  };
  return intern(program->second, {std::ranges::find_if(addresses, is_callers), addresses.end()});
}

StackId NativeStacks::intern(Program& program, const std::vector<Address>& addresses) {
  if (program.stacks.size() > kMostCachedStacks) program.stacks.clear();
  const auto [known, added] = program.stacks.try_emplace(addresses);
  if (!added) return known->second;

  std::vector<NativeFrame> frames;
  for (const Address address : addresses) {
    if (base_name(program.unwinder.module_of(address)).starts_with("libgpuwhy_trace")) continue;  // A hook.
    const auto [described, fresh] = program.frames.try_emplace(address);
    if (fresh) described->second = program.unwinder.describe(address);
    frames.insert(frames.end(), described->second.begin(), described->second.end());
  }
  StackId stack{};
  for (size_t i = frames.size(); i-- > 0;) {
    const NativeFrame& frame = frames[i];
    // nvcc launches a kernel through a host function of the kernel's own name and line, which calls its stub.
    const bool is_wrapper = i > 0 && is_launch_stub(frames[i - 1]) &&
                            contains(frames[i - 1].function, frame.function.substr(frame.function.rfind(':') + 1));
    const bool user = !is_wrapper && is_users(frame);
    const std::string source = user ? sources_.line(frame.file, frame.line) : "";
    auto entry = journal_.open();
    const Frame row{entry.string(frame.function), entry.string(frame.file), frame.line, entry.string(frame.module),
                    entry.string(source),         Language::native,         user};
    stack = entry.intern.stack(entry.intern.frame(row), stack);
  }
  return known->second = stack;
}

}  // namespace gpuwhy
