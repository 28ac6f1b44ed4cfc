#include "trace/operators/xla_modules.hpp"

#include "trace/errands.hpp"
#include "trace/operators/operators.hpp"
#include "trace/outbox.hpp"

namespace gpuwhy::trace {
namespace {

/// In all, for a recording. A module of 600 KB takes 50 ms.
constexpr int64_t kXlaAllowance = 1000 * kMillisecond;

/// For one errand, after which the program goes on for a while.
constexpr int64_t kXlaSlice = 20 * kMillisecond;
constexpr int64_t kBetweenSends = 30'000 * kMillisecond;

}  // namespace

void XlaModules::reset() {
  has_news_ = is_asked_ = false;
  next_send_ = 0;
  forgets_ = true;
}

bool XlaModules::has_more() const { return (has_news_ || is_asked_) && operators_are_wanted(); }

void XlaModules::advance(bool window_is_open, bool is_urgent) {
  if (!has_news_ || !operators_are_wanted()) return;
  is_wanted_ = true;
  the<Errands>().prepare();
  if (window_is_open || (now() < next_send_ && !is_urgent) || is_asked_.exchange(true)) return;
  next_send_ = now() + kBetweenSends;
  const auto errand = [] {
    quietly([] { the<XlaModules>().send(kXlaSlice); });
    the<XlaModules>().is_asked_ = false;
  };
  if (!the<Errands>().run_soon(errand)) is_asked_ = false;
}

void XlaModules::send(int64_t patience) {
  const PythonApi* python = is_wanted_ && outbox().is_open() ? the<Errands>().python() : nullptr;
  if (python == nullptr) return;
  has_news_ = false;
  const PythonApi::Gil gil(*python);
  if (forgets_.exchange(false)) {
    sent_.clear();
    spent_ = 0;
  }
  const int64_t spent_before = spent_;
  python->for_each_jax_backend([&](void* backend) {
    python->for_each(python->call_method(backend, "live_executables", nullptr), [&](void* executable) {
      if (spent_ - spent_before <= patience) return send_executable(*python, executable);
      next_send_ = now() + (2 * kXlaSlice);
      has_news_ = true;
    });
  });
}

void XlaModules::send_executable(const PythonApi& python, void* executable) {
  constexpr size_t kPiece = wire::kMaxMessageSize / 2;
  if (spent_ > kXlaAllowance || outbox().is_full() || !sent_.insert(executable).second) return;
  const int64_t start = now();
  python.for_each(python.call_method(executable, "hlo_modules", nullptr), [&](void* module) {
    const PythonApi::Owned printed(python, python.call_method(module, "to_string", nullptr));
    ssize_t size = 0;
    const char* bytes = printed ? python.text(printed.get(), &size) : nullptr;
    const std::string_view text(bytes, bytes != nullptr ? static_cast<size_t>(size) : 0);
    for (size_t at = 0; at < text.size() && text.size() <= wire::kLargestXlaModule; at += kPiece)
      outbox().post(wire::XlaModule{at + kPiece >= text.size() ? 1U : 0U}, text.substr(at, kPiece));
    python.clear_error();
  });
  spent_ += now() - start;
}

}  // namespace gpuwhy::trace
