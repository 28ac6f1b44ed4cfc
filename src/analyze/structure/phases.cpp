#include "analyze/structure/phases.hpp"

#include <fmt/core.h>

#include "analyze/structure/name_hints.hpp"
#include "analyze/thresholds.hpp"
#include "base/text.hpp"

namespace gpuwhy {
namespace {

/// A line of start-up that compiles for this share of its time does nothing else: the rest is the first run.
constexpr double kMostlyCompiling = 0.6;

/// Code with no name that interrupts a loop is a phase from this length on. It takes several samples between windows.
constexpr Nanos kShortestUnnamed = 2 * limits::kShortestPhase;

bool happens_once(PhaseKind kind) {
  return kind == PhaseKind::compile || kind == PhaseKind::import || kind == PhaseKind::setup || kind == PhaseKind::exit;
}

std::string package_of(std::string_view file) {
  constexpr std::string_view kFolder = "-packages/";
  const size_t found = file.rfind(kFolder);
  if (found == std::string_view::npos) return {};
  file.remove_prefix(found + kFolder.size());
  return std::string(file.substr(0, file.find_first_of("/.")));
}

class PhaseLayout {
 public:
  PhaseLayout(const PhaseSources& sources, Outline& outline)
      : in_(sources), course_(sources.course), outline_(outline), steady_(outline.steady) {
    std::vector<Interval> work;
    for (const auto& [device, gpu] : course_.gpus) work.insert(work.end(), gpu.working.begin(), gpu.working.end());
    working_ = IntervalSet(std::move(work));
    if (!working_.empty()) outline.last_work = working_.intervals().back().end;
    // With no loop, the time from the first work to the last is all that there is to judge.
    if (!working_.empty() && !in_.warm) {
      steady_.start = std::max(steady_.start, working_.intervals().front().start);
      if (steady_.end == kForever) steady_.end = working_.intervals().back().end;
    }
    for (const std::optional<PhaseLabel>& label :
         label_sites(in_.recording, in_.paths, course_, in_.loops, steady_.start, in_.extent))
      of_site_.push_back(label ? number_of(*label) : kNoIndex);
  }

  std::vector<Index> lay_out() {
    collect_pieces();
    fill_unnamed();
    separate_warm_up();
    separate_compiling();
    if (!in_.recording.selection.empty()) {
      left_out_ = number_of({"left out", PhaseKind::other});
      relabel(IntervalSet({in_.extent}).subtract(IntervalSet(in_.recording.selection)),
              [&](const Piece&) { return left_out_; });
    }
    make_phases();
    describe_start_up();
    for (Index& label : of_site_) label = label != kNoIndex ? phase_of_[label] : kNoIndex;
    return of_site_;
  }

 private:
  struct Piece {
    Interval time;
    uint32_t site = 0;
    Index label = kNoIndex;
  };

  Index number_of(const PhaseLabel& label) {
    const auto [entry, added] = numbers_.try_emplace(label, labels_.size());
    if (added) labels_.push_back(label);
    return entry->second;
  }

  bool is_loop(Index label) const { return label != kNoIndex && labels_[label].is_loop; }

  static void append(std::vector<Piece>& pieces, Piece piece) {
    if (piece.time.length() > 0) pieces.push_back(piece);
  }

  /// One for each stay, cut at the ends of the steady part.
  void collect_pieces() {
    const std::vector<Stay>& stays = course_.stays;
    Nanos reached = in_.extent.start;
    const auto add = [&](uint32_t site, Nanos until) {
      until = std::min(until, in_.extent.end);
      for (const Nanos edge : {std::min(steady_.start, until), std::min(steady_.end, until), until}) {
        if (edge <= reached) continue;
        // Kernels alone tell where a loop is only while it runs.
        const bool in_own_code = course_.sites[site].path != PathId::none ||
                                 course_.sites[site].range != StringId::none ||
                                 course_.sites[site].doing != Doing::own_work;
        // A line that ends with start-up got its launches by the chance of a sample.
        const bool strayed = course_.by_samples && is_loop(of_site_[site]) &&
                             in_.loops.site_spans[site].end < steady_.start + limits::kShortestPhase / 10;
        const bool known = (in_own_code && !strayed) || steady_.contains(reached);
        pieces_.push_back({{reached, edge}, site, known ? of_site_[site] : kNoIndex});
        reached = edge;
      }
    };
    add(0, stays.empty() ? kForever : stays.front().start);
    for (size_t i = 0; i < stays.size(); ++i) add(stays[i].site, time_of_stay(stays, i, kForever).end);
  }

  /// For a run of pieces with no label.
  Index label_by_position(std::span<const Piece> run, Index before, Index after) {
    const Interval time{run.front().time.start, run.back().time.end};
    const bool brief = time.length() < kShortestUnnamed;
    const auto is_steady = [&](Index label) { return label != kNoIndex && !happens_once(labels_[label].kind); };
    if (brief && before != kNoIndex && before == after && !steady_.contains(time.start)) return before;
    if (brief && steady_.contains(time.start) && (is_steady(before) || is_steady(after)))
      return is_steady(before) ? before : after;
    if (time.end <= steady_.start && (!course_.launches.empty() || steady_.length() > 0))
      return number_of({.kind = PhaseKind::setup});
    const bool own_code = course_.framed && run.front().site != 0;
    if (time.start >= steady_.end && (brief || !own_code)) return number_of({.kind = PhaseKind::exit});
    // A loop is all that a trace with no stacks shows between its kernels.
    if (!course_.framed && steady_.contains(time.start) && (is_loop(before) || is_loop(after)))
      return is_loop(before) ? before : after;
    const bool finishing = time.start >= steady_.end && steady_.length() > 0;
    return number_of({finishing ? "finish" : "", PhaseKind::other});
  }

  void fill_unnamed() {
    std::vector<Piece> all;
    all.reserve(pieces_.size());
    for (size_t first = 0; first < pieces_.size();) {
      const Index before = all.empty() ? kNoIndex : all.back().label;
      Piece& piece = pieces_[first];
      // A loop lasts until its work has ended.
      if (piece.label == kNoIndex && is_loop(before) && piece.time.start > steady_.start &&
          working_.contains(piece.time.start)) {
        const Nanos end = std::ranges::upper_bound(working_.intervals(), piece.time.start, {}, &Interval::end)->end;
        append(all, {{piece.time.start, std::min(end, piece.time.end)}, piece.site, before});
        piece.time.start = std::min(end, piece.time.end);
      }
      size_t past = first + 1;
      if (piece.label == kNoIndex && piece.time.length() > 0) {
        const auto goes_on = [&](const Piece& next) {
          const bool leaves_own_code = next.time.start >= steady_.end && (next.site == 0) != (piece.site == 0);
          return next.label == kNoIndex && next.time.start != steady_.start && next.time.start != steady_.end &&
                 !leaves_own_code;
        };
        while (past < pieces_.size() && goes_on(pieces_[past])) ++past;
        const std::span run(pieces_.data() + first, past - first);
        const Index label = label_by_position(run, before, past < pieces_.size() ? pieces_[past].label : kNoIndex);
        for (Piece& each : run) each.label = label;
      }
      for (; first < past; ++first) append(all, pieces_[first]);
    }
    pieces_ = std::move(all);
    for (const Interval time : in_.others) {
      if (time.overlap(steady_) > 0) continue;
      relabel(IntervalSet({time}), [&](const Piece&) { return number_of({"another process", PhaseKind::loop}); });
    }
  }

  /// A loop's code that runs and ends before start-up does, such as a trial evaluation, is part of that.
  void separate_warm_up() {
    auto past = std::ranges::find_if(pieces_, [&](const Piece& piece) { return piece.time.end > steady_.start; });
    if (past == pieces_.end()) return;
    const Index first_loop = past->label;
    while (past != pieces_.begin() && (past - 1)->label == first_loop) --past;
    for (Piece& piece : std::span(pieces_.begin(), past)) {
      if (!is_loop(piece.label)) continue;
      const PhaseLabel loop = labels_[piece.label];
      const bool named = !loop.name.empty() && in_.recording.text(loop.function) == loop.name;
      piece.label = number_of(named ? PhaseLabel{"setup in " + loop.name, PhaseKind::setup, loop.function}
                                    : PhaseLabel{.kind = PhaseKind::setup});
    }
  }

  /// Gives the parts of pieces in `times` another label.
  template <class NewLabel>
  void relabel(const IntervalSet& times, NewLabel new_label) {
    if (times.empty()) return;
    std::vector<Piece> all;
    auto time = times.begin();
    for (Piece piece : pieces_) {
      while (time != times.end() && time->end <= piece.time.start) ++time;
      for (auto part = time; part != times.end() && part->start < piece.time.end; ++part) {
        const Piece inside{
            {std::max(part->start, piece.time.start), std::min(part->end, piece.time.end)}, piece.site, piece.label};
        append(all, {{piece.time.start, inside.time.start}, piece.site, piece.label});
        append(all, {inside.time, inside.site, new_label(inside)});
        piece.time.start = inside.time.end;
      }
      append(all, piece);
    }
    pieces_ = std::move(all);
  }

  /// The labels in which the steady part compiles again and again: in several steps, or in several visits.
  std::set<Index> recompiling() const {
    std::map<Index, std::vector<Nanos>> steps;
    for (const SiteGroup& group : in_.loops.groups) {
      if (!group.is_loop) continue;
      for (const size_t i : group.opener.positions(group.launches))
        steps[of_site_[group.sites.front()]].push_back(group.launches[i]->time);
    }
    for (auto& [label, starts] : steps) std::sort(starts.begin(), starts.end());
    // In mid-run, a step between two compilations can be as short as one sample.
    const Nanos apart = in_.warm && course_.launches.empty() ? 1 : limits::kShortestPhase;
    std::map<Index, std::pair<size_t, Nanos>> episodes;
    for (const Interval time : course_.compiling) {
      if (!steady_.contains(time.start)) continue;
      const auto piece =
          std::ranges::upper_bound(pieces_, time.start, {}, [](const Piece& each) { return each.time.end; });
      if (piece == pieces_.end()) break;
      auto& [count, last] = episodes[piece->label];
      const std::vector<Nanos>& starts = steps[piece->label];
      const auto step = std::ranges::lower_bound(starts, last);
      const bool unknown =
          step == starts.end() || course_.cut_short || outline_.traced.overlap({last, time.start}) < time.start - last;
      count += count == 0 || (unknown ? time.start - last >= apart : *step < time.start) ? 1 : 0;
      last = time.end;
    }
    std::set<Index> labels;
    for (const auto& [label, entry] : episodes) {
      if (entry.first >= limits::kRecurring) labels.insert(label);
    }
    return labels;
  }

  void separate_compiling() {
    std::vector<Nanos> compiling(course_.sites.size());
    std::vector<Nanos> early(course_.sites.size());
    const std::set<Index> recurring = recompiling();
    const auto recurs = [&](const Piece& piece) {
      return steady_.contains(piece.time.start) && recurring.contains(piece.label);
    };
    std::map<Index, Nanos> by_label;
    for (const Piece& piece : pieces_) {
      const Nanos time = course_.compiling.overlap(piece.time);
      if (time > 0 && !recurs(piece)) by_label[piece.label] += time;
      if (piece.time.end > steady_.start) continue;
      compiling[piece.site] += time;
      early[piece.site] += piece.time.length();
    }
    std::vector<Interval> times = course_.compiling.intervals();
    for (const Piece& piece : pieces_) {
      if (piece.time.end <= steady_.start && ratio(compiling[piece.site], early[piece.site]) >= kMostlyCompiling)
        times.push_back(piece.time);
    }
    relabel(IntervalSet(std::move(times)), [&](const Piece& piece) {
      const PhaseLabel around = labels_[piece.label];
      const bool stays =
          recurs(piece) || by_label[piece.label] * 2 < limits::kShortestPhase || around.kind == PhaseKind::import;
      if (stays) return piece.label;
      if (around.function == StringId::none || around.name.empty()) return number_of({.kind = PhaseKind::compile});
      return number_of({"compile in " + in_.recording.text(around.function), PhaseKind::compile, around.function});
    });
  }

  /// The line of the site that stands for a phase: in the phase's function, or else at the program's top level.
  FrameId line_for(const PhaseLabel& label, uint32_t site) const {
    FrameId line{};
    for (const FrameId id : in_.paths.frames(course_.sites[site].path)) {
      const Frame& frame = in_.recording.frames[id];
      if (label.function != StringId::none
              ? frame.function == label.function
              : line == FrameId::none || is_entry_point(in_.recording.text(frame.function)))
        line = id;
      if (line != FrameId::none && label.kind == PhaseKind::import) break;
    }
    return line;
  }

  void make_phases() {
    phase_of_.assign(labels_.size(), kNoIndex);
    std::vector<Tally<uint32_t>> sites;
    std::vector<Index> labels;
    std::vector<Phase>& phases = outline_.phases;
    for (const Piece& piece : pieces_) {
      Index& phase = phase_of_[piece.label];
      if (phase == kNoIndex) {
        phase = static_cast<Index>(phases.size());
        const PhaseLabel& label = labels_[piece.label];
        phases.push_back({.name = label.name, .kind = label.kind, .is_named = !label.name.empty()});
        labels.push_back(piece.label);
        sites.emplace_back();
      }
      phases[phase].time.append(piece.time);
      sites[phase].add(piece.site, piece.time.length());
      if (outline_.changes.empty() || outline_.changes.back().second != phase)
        outline_.changes.emplace_back(piece.time.start, phase);
    }
    if (phases.empty()) phases.push_back({.name = "other", .kind = PhaseKind::other});
    outline_.hosts.resize(phases.size());
    std::set<std::string> taken;
    for (size_t i = 0; i < labels.size(); ++i) {
      Phase& phase = phases[i];
      Tally<FrameId> lines;
      for (const auto& [site, time] : sites[i]) {
        if (const FrameId line = line_for(labels_[labels[i]], site); line != FrameId::none) lines.add(line, time);
        const Tally<ThreadState>& states = course_.sites[site].states;
        for (const auto& [state, count] : states) outline_.hosts[i].states.add(state, time * count / states.total());
        outline_.hosts[i].roles.add(course_.sites[site].roles);
      }
      if (phase.kind != PhaseKind::exit) phase.where = place_of(in_.recording, lines.top());
      phase.steady = !happens_once(phase.kind) && (phase.time.overlap(steady_) > 0 || phase.kind == PhaseKind::loop);
      if (labels[i] == left_out_) phase = {.name = phase.name, .kind = phase.kind, .time = phase.time};
      const std::string name = phase.name.empty() ? std::string(name_of(phase.kind)) : phase.name;
      phase.name = name;
      for (int number = 2; !taken.insert(phase.name).second; ++number) phase.name = fmt::format("{} {}", name, number);
    }
  }

  void describe_start_up() {
    StartUp& start_up = outline_.start_up;
    std::set<std::string> used;
    for (const StringId file : in_.paths.running_files()) used.insert(package_of(in_.recording.text(file)));
    std::vector<Tally<std::string>> packages(outline_.phases.size());
    std::vector<bool> counted(course_.sites.size());
    for (const Piece& piece : pieces_) {
      if (counted[piece.site] || labels_[piece.label].kind == PhaseKind::compile) continue;
      counted[piece.site] = true;
      for (const auto& [frame, time] : course_.sites[piece.site].packages)
        packages[phase_of_[piece.label]].add(package_of(in_.recording.text(in_.recording.frames[frame].file)), time);
    }
    for (size_t i = 0; i < packages.size(); ++i) {
      for (const auto& [name, time] : packages[i].ranked()) {
        if (name.empty()) continue;
        outline_.phases[i].packages.emplace_back(name, std::llround(time));
        if (!used.contains(name)) start_up.unused.add(name, time);
      }
    }
    start_up.bytecode_ns = course_.bytecode_ns;
    for (const Phase& each : outline_.phases) {
      if (each.kind == PhaseKind::compile) start_up.building_ns += each.time.intersect(course_.building).length();
    }
    Tally<FrameId> lines;
    for (const Piece& piece : pieces_) {
      if (piece.time.end > steady_.start || course_.loading.overlap(piece.time) == 0) continue;
      lines.add(in_.paths.last_frame(course_.sites[piece.site].path), course_.loading.overlap(piece.time));
      if (lines.top() == in_.paths.last_frame(course_.sites[piece.site].path)) start_up.loading_time = piece.time.start;
    }
    start_up.loading_ns = std::llround(lines.total());
    start_up.loading_line = lines.top();
    start_up.loaded_bytes = course_.loaded_bytes;
  }

  const PhaseSources& in_;
  const Course& course_;
  Outline& outline_;
  Interval steady_;
  IntervalSet working_;
  std::vector<PhaseLabel> labels_;
  std::map<PhaseLabel, Index> numbers_;
  std::vector<Index> of_site_;
  Index left_out_ = kNoIndex;  ///< The time between the parts that the user selected.
  std::vector<Piece> pieces_;
  std::vector<Index> phase_of_;  ///< For each label.
};

}  // namespace

std::vector<Index> lay_out_phases(const PhaseSources& sources, Outline& outline) {
  return PhaseLayout(sources, outline).lay_out();
}

}  // namespace gpuwhy
