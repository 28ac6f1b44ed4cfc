#include "model/stretches.hpp"

#include "model/clocks.hpp"
#include "model/plausible.hpp"

namespace gpuwhy {

void append_events(Recording& to, const Recording& from, Interval time) {
  bool in_order = true;
  for_each_event_table_of_two(from, to, [&](const auto& rows, auto& kept) {
    const auto added = rows_in(rows, time);
    // Aligning the clocks can move an operation back into the stretch before.
    in_order &= kept.empty() || added.empty() || when(kept.back()).start <= when(added.front()).start;
    kept.insert(kept.end(), added.begin(), added.end());
  });
  if (!in_order) to.sort();
}

void clear_events(Recording& recording) {
  for_each_event_table(recording, [](int, const char*, auto& rows) { rows.clear(); });
}

void swap_events(Recording& one, Recording& other) {
  for_each_event_table_of_two(one, other, [](auto& rows, auto& same) { rows.swap(same); });
}

Recording header_of(const Recording& recording) {
  return {.strings = recording.strings,
          .devices = recording.devices,
          .processes = recording.processes,
          .streams = recording.streams,
          .shapes = recording.shapes,
          .frames = recording.frames,
          .stacks = recording.stacks,
          .traced = recording.traced,
          .operators = recording.operators,
          .facts = recording.facts,
          .notices = recording.notices,
          .losses = recording.losses,
          .nvlinks = recording.nvlinks,
          .graph_timings = recording.graph_timings,
          .labels = recording.labels,
          .holdings = recording.holdings,
          .tensor_events = recording.tensor_events,
          .selection = recording.selection};
}

std::vector<Interval> stretches_in(const EventSource& source, Interval time) {
  std::vector<Interval> stretches{kAllTime};
  for (const Nanos division : source.divisions()) {
    stretches.back().end = division;
    stretches.push_back({division, kForever});
  }
  std::erase_if(stretches, [&](Interval stretch) { return stretch.overlap(time) == 0; });
  return stretches;
}

Recording& read_stretch(EventSource& source, Interval stretch) {
  Recording& recording = source.recording();
  clear_events(recording);
  source.add_events(stretch);
  align_clocks(recording);
  forget_impossible(recording);
  return recording;
}

Recording read_stretches(EventSource& source, const IntervalSet& time) {
  const std::vector<Interval> stretches = stretches_in(source, {time.begin()->start, time.intervals().back().end});
  const auto wanted = [&](Interval stretch) { return time.overlap(stretch) > 0; };
  const auto count = static_cast<size_t>(std::ranges::count_if(stretches, wanted));
  Recording& recording = source.recording();
  if (source.divisions().empty()) return std::move(read_stretch(source, kAllTime));
  clear_events(recording);
  source.add_allocations({-kForever, stretches.front().start});
  Recording events{.allocations = std::move(recording.allocations)};
  for (const Interval stretch : stretches) {
    if (!wanted(stretch)) {
      clear_events(recording);
      source.add_allocations(stretch);
      append_events(events, recording);
      continue;
    }
    // Room that stays unused costs nothing, while a table that grows is held twice.
    for_each_event_table_of_two(read_stretch(source, stretch), events, [&](const auto& rows, auto& all) {
      if (all.size() + rows.size() > all.capacity()) all.reserve(all.size() + (rows.size() * count));
    });
    append_events(events, recording);
  }
  swap_events(events, recording);
  return std::move(recording);
}

}  // namespace gpuwhy
