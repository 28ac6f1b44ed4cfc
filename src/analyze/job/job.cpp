#include "analyze/job/job.hpp"

#include <fmt/format.h>

#include <set>

#include "analyze/job/limits.hpp"
#include "analyze/job/steps.hpp"
#include "analyze/statistics.hpp"

namespace gpuwhy::job {
namespace {

/// No job is larger, so a greater size is a mistake in a variable.
constexpr int32_t kLargestWorld = 1 << 20;

std::string listed(std::vector<std::string> items) {
  constexpr size_t kMostItems = 8;
  if (items.size() > kMostItems) {
    items.resize(kMostItems);
    items.back() = "more";
  }
  if (items.size() < 2) return items.empty() ? "" : items.front();
  return fmt::format("{} and {}", fmt::join(items.begin(), items.end() - 1, ", "), items.back());
}

void gather(Job& job) {
  std::set<int32_t> present;
  for (size_t i = 0; i < job.files.size(); ++i) {
    Summary& file = job.files[i];
    if (job.id.empty()) job.id = file.job;
    if (file.world_size <= kLargestWorld) job.world_size = std::max(job.world_size, file.world_size);
    present.insert(file.ranks.begin(), file.ranks.end());
    for (Member& member : std::exchange(file.members, {})) job.ranks.push_back({std::move(member), i});
    for (const auto& [name, count] : file.losses) {
      Reading& total = job.losses.try_emplace(name, 0).first->second;
      total = *total + *count;
    }
    if (file.damaged) {
      job.bad_files.push_back({file.path, fmt::format("{}{} is damaged, and was read in part", file.path,
                                                      file.ranks.empty() ? "" : " (" + ranks_text(file.ranks) + ")")});
    }
  }
  if (std::ranges::any_of(job.ranks, [](const Rank& rank) { return rank.member.communicates(); }))
    std::erase_if(job.ranks, [](const Rank& rank) { return !rank.member.communicates(); });
  std::ranges::stable_sort(job.ranks, {}, [](const Rank& rank) { return rank.member.rank; });

  const int32_t size = std::max(job.world_size, present.empty() ? 0 : std::min(*present.rbegin(), kLargestWorld));
  for (int32_t rank = 0; rank < size; ++rank) {
    if (!present.contains(rank)) job.missing_ranks.push_back(rank);
  }
}

/// Each once, with the ranks that it concerns unless those are all.
void gather_notices(Job& job) {
  std::map<std::string, std::vector<const Summary*>> files_with;
  for (const Summary& file : job.files) {
    for (const std::string& notice : file.notices) files_with[notice].push_back(&file);
  }
  for (const auto& [notice, files] : files_with) {
    std::vector<int32_t> ranks;
    for (const Summary* file : files) ranks.insert(ranks.end(), file->ranks.begin(), file->ranks.end());
    const std::string whose = ranks.empty() ? files.front()->path : capitalized(ranks_text(std::move(ranks)));
    job.notices.push_back(files.size() < job.files.size() ? whose + ": " + notice : notice);
  }
  std::vector<size_t> unmatched;
  for (size_t i = 0; i < job.ranks.size(); ++i) {
    if (job.ranks[i].member.comm_ns > 0 && !job.ranks[i].matched) unmatched.push_back(i);
  }
  if (!unmatched.empty() && job.ranks.size() > 1) {
    job.notices.push_back(
        fmt::format("No collective of {} ends with another rank's, so waiting cannot be told from "
                    "transfer there. The traces may cover different steps.",
                    names_text(job, unmatched)));
  }
}

/// A rank's own finding that a finding on the job puts better.
bool is_explained(const Job& job, const Rank& rank, const Verdict& own, const std::optional<Verdict>& late) {
  const bool waits = own.cause == Cause::host_wait || own.cause == Cause::no_work;
  if (waits && rank.member.host_samples > 0 && !own.where.text.empty() && own.where.text == rank.member.comm_line.text)
    return true;
  const bool idles = std::ranges::count(rank.member.habits, own.cause, &Habit::cause) > 0;
  return late && idles && &rank == &job.ranks[*job.straggler] && own.cause == late->own_cause &&
         own.where.text == late->where.text && !own.where.text.empty();
}

/// The files' own findings, with those of one cause and line as one.
std::vector<Verdict> merge_own(const Job& job, const std::optional<Verdict>& late) {
  std::map<std::pair<size_t, int32_t>, const Rank*> by_process;
  for (const Rank& rank : job.ranks) by_process.try_emplace({rank.file, rank.member.pid}, &rank);
  std::map<std::tuple<Cause, std::string, std::string>, std::vector<const Verdict*>> alike;
  for (size_t file = 0; file < job.files.size(); ++file) {
    for (const Verdict& own : job.files[file].verdicts) {
      const auto rank = by_process.find({file, own.pid});
      if (is_of_job(own.cause) || (rank != by_process.end() && is_explained(job, *rank->second, own, late))) continue;
      alike[{own.cause, own.where.text, own.headline}].push_back(&own);
    }
  }
  const bool in_step = std::ranges::any_of(job.ranks, &Rank::matched);
  std::vector<Verdict> merged;
  for (auto& [key, all] : alike) {
    std::ranges::stable_sort(all, {}, [](const Verdict* own) { return own->saving.value_or(0); });
    Verdict& verdict = merged.emplace_back(*all[all.size() / 2]);
    verdict.ranks.clear();
    verdict.gpus.clear();
    for (const Verdict* own : all) {
      verdict.ranks.insert(verdict.ranks.end(), own->ranks.begin(), own->ranks.end());
      verdict.gpus.insert(verdict.gpus.end(), own->gpus.begin(), own->gpus.end());
    }
    std::ranges::sort(verdict.ranks);
    // Ranks in step gain nothing from a fix to a few of them, unless those are the ones that the others wait for.
    if (in_step && verdict.saving && all.size() * 2 < job.ranks.size()) verdict.note = true;
  }
  return merged;
}

}  // namespace

std::string Rank::name() const {
  if (member.rank >= 0) return fmt::format("rank {}", member.rank);
  if (member.comm_ns > 0 && member.device_index >= 0) return fmt::format("GPU {}", member.device_index);
  return fmt::format("process {}", member.pid);
}

std::string capitalized(std::string text) {
  if (!text.empty()) text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

std::string ranks_text(std::vector<int32_t> ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(last > first ? fmt::format("{}-{}", ranks[first], ranks[last]) : std::to_string(ranks[first]));
  }
  return (ranks.size() == 1 ? "rank " : "ranks ") + listed(std::move(runs));
}

std::string names_text(const Job& job, const std::vector<size_t>& positions) {
  std::vector<int32_t> numbers;
  std::vector<std::string> names;
  for (const size_t i : positions) {
    numbers.push_back(job.ranks[i].member.rank);
    names.push_back(job.ranks[i].name());
  }
  return std::ranges::count(numbers, -1) == 0 ? ranks_text(std::move(numbers)) : listed(std::move(names));
}

Verdict verdict_on(const Rank& rank, Cause cause) {
  const Member& member = rank.member;
  Verdict verdict{.cause = cause, .pid = member.pid, .device_index = member.device_index, .host = member.host};
  if (member.rank >= 0) verdict.ranks = {member.rank};
  return verdict;
}

std::vector<std::vector<Summary>> split_runs(std::vector<Summary> files) {
  std::ranges::stable_sort(files, {}, &Summary::start);
  struct Open {
    size_t run = 0;
    std::set<int32_t> ranks;
  };
  std::map<std::string, Open> by_job;
  std::vector<std::vector<Summary>> runs;
  for (Summary& file : files) {
    const auto [entry, added] = by_job.try_emplace(file.job);
    Open& open = entry->second;
    if (added || std::ranges::any_of(file.ranks, [&](int32_t rank) { return open.ranks.contains(rank); })) {
      open = {runs.size()};
      runs.emplace_back();
    }
    open.ranks.insert(file.ranks.begin(), file.ranks.end());
    runs[open.run].push_back(std::move(file));
  }
  for (auto& run : runs)
    std::ranges::stable_sort(run, {}, [](const Summary& file) { return std::tie(file.ranks, file.path); });
  return runs;
}

Job diagnose_job(std::vector<Summary> files, std::vector<BadFile> unreadable) {
  Job job{.files = std::move(files), .bad_files = std::move(unreadable)};
  gather(job);
  match_collectives(job.ranks);
  gather_notices(job);

  const std::optional<Verdict> late = straggler(job);
  std::vector<Verdict> verdicts = merge_own(job, late);
  const std::optional<Verdict> stall = stalled(job);
  for (std::optional<Verdict> verdict : {stall, late, stall ? std::nullopt : comm(job, late ? *late->saving : 0)}) {
    if (!verdict || verdict->saving.value_or(1) < limits::kNote) continue;
    verdict->note = verdict->saving.value_or(1) < limits::kFinding;
    verdicts.push_back(std::move(*verdict));
  }
  std::ranges::stable_sort(verdicts, std::greater<>(), [](const Verdict& verdict) {
    return verdict.cause == Cause::stalled ? 2 : verdict.saving.value_or(0);
  });
  for (Verdict& verdict : verdicts) (verdict.note ? job.notes : job.findings).push_back(std::move(verdict));
  return job;
}

}  // namespace gpuwhy::job
