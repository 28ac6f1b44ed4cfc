#include "trace/finalize_guard.hpp"

#include <cstdlib>
#include <utility>
#include <vector>

#include "trace/clock.hpp"
#include "trace/library.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

/// CUPTI switches its callbacks off early, in a scan of some 60,000 entries that frees nothing and takes longer than
/// this. So the first few pauses between two frees include that one.
constexpr int64_t kPause = kMillisecond / 20;
constexpr int kMostWaits = 4;

struct Finalizing {
  const std::function<void()>& await_threads;
  int64_t last_free = now();
  int waits = 0;
};
thread_local Finalizing* finalizing = nullptr;

struct Kept {
  std::vector<void*> blocks;
};

void keep_or_free(void* block) noexcept {
  Finalizing* const own = finalizing;
  if (own == nullptr) return std::free(block);  // NOLINT(cppcoreguidelines-no-malloc)
  quietly([&] {
    if (now() - own->last_free > kPause && own->waits++ < kMostWaits) own->await_threads();
    the<Kept>().blocks.push_back(block);
  });
  own->last_free = now();
}

}  // namespace

void install_finalize_guard(const void* function) {
  if (const auto library = Library::holding(function))
    library->replace_import("free", reinterpret_cast<uintptr_t>(&keep_or_free));
}

void finalize_guarded(const std::function<void()>& finalize, const std::function<void()>& await_threads) {
  Finalizing state{await_threads};
  finalizing = &state;
  finalize();
  finalizing = nullptr;
}

void free_finalized_memory() {
  for (void* block : std::exchange(the<Kept>().blocks, {})) std::free(block);  // NOLINT(cppcoreguidelines-no-malloc)
}

}  // namespace gpuwhy::trace
