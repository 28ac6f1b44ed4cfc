#include "model/recording.hpp"

#include <algorithm>

#include "model/schema.hpp"

namespace gpuwhy {
namespace {

Interval whole_extent(const Recording& recording) {
  Interval all{kForever, -kForever};
  for_each_event_table(recording, [&](int, const char*, const auto& rows) {
    for (const auto& row : rows) {
      all.start = std::min(all.start, when(row).start);
      all.end = std::max(all.end, when(row).end);
    }
  });
  return all.start <= all.end ? all : Interval{};
}

}  // namespace

void Recording::sort() {
  for_each_event_table(*this, [](int, const char*, auto& rows) {
    const auto earlier = [](const auto& a, const auto& b) { return when(a).start < when(b).start; };
    if (!std::is_sorted(rows.begin(), rows.end(), earlier)) std::stable_sort(rows.begin(), rows.end(), earlier);
  });
}

Interval Recording::extent() const {
  return selection.empty() ? whole_extent(*this) : Interval{selection.front().start, selection.back().end};
}

Nanos Recording::origin() const { return anchors.empty() ? whole_extent(*this).start : anchors.front().time; }

std::optional<std::string_view> Recording::fact(std::string_view key, ProcessId process) const {
  for (auto row = facts.rbegin(); row != facts.rend(); ++row) {
    if (row->process == process && text(row->key) == key) return text(row->value);
  }
  return process == ProcessId::none ? std::nullopt : fact(key);
}

Ending Recording::ending() const {
  const auto stored = fact(FactKey::ending);
  return stored ? parse_ending(*stored) : Ending::unknown;
}

bool Recording::has_lost(LossKind kind) const {
  return std::ranges::any_of(losses, [&](const Loss& loss) { return text(loss.name) == name_of(kind); });
}

void Recording::add_fact(std::string_view key, std::string_view value, ProcessId process, Nanos time) {
  facts.push_back({time, process, strings.intern(key), strings.intern(value)});
}

void Recording::add_notice(std::string_view sentence, ProcessId process, Nanos time) {
  notices.push_back({time, process, strings.intern(sentence)});
}

void Recording::add_loss(std::string_view name, Reading count, ProcessId process, Nanos time) {
  losses.push_back({time, process, strings.intern(name), count});
}

}  // namespace gpuwhy
