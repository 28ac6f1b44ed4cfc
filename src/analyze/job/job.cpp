#include "analyze/job/job.hpp"

#include <set>

#include "analyze/job/causes.hpp"
#include "analyze/job/limits.hpp"
#include "analyze/statistics.hpp"

namespace gpuwhy::job {
namespace {

/// No job is larger, so a greater size is a mistake in a variable.
constexpr int32_t kLargestWorld = 1 << 20;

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
      job.bad_files.push_back(
          {file.path,
           Statement("damaged-file").text("file", file.path).ids("ranks", Quantity::Unit::ranks, file.ranks)});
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
  std::vector<std::pair<Statement, std::vector<const Summary*>>> distinct;
  for (const Summary& file : job.files) {
    for (const Statement& notice : file.notices) {
      const auto same = std::ranges::find_if(distinct, [&](const auto& known) { return known.first == notice; });
      (same != distinct.end() ? *same : distinct.emplace_back(notice, 0)).second.push_back(&file);
    }
  }
  for (auto& [notice, files] : distinct) {
    std::vector<int32_t> ranks;
    for (const Summary* file : files) ranks.insert(ranks.end(), file->ranks.begin(), file->ranks.end());
    if (files.size() < job.files.size())
      notice.text("whose_file", ranks.empty() ? files.front()->path : "").ids("whose", Quantity::Unit::ranks, ranks);
    job.notices.push_back(std::move(notice));
  }
  std::vector<const Rank*> unmatched;
  for (const Rank& rank : job.ranks) {
    if (rank.member.comm_ns > 0 && !rank.matched) unmatched.push_back(&rank);
  }
  if (!unmatched.empty() && job.ranks.size() > 1)
    job.notices.push_back(with_ranks(Statement("unmatched-collectives"), "ranks", unmatched));
}

/// Whether it is the straggler's own finding on the idle time that makes it late, which that on the job then gives.
bool is_part_of(const Job& job, size_t file, const Finding& own, const Finding& late) {
  const Rank& rank = job.ranks[*job.straggler];
  return rank.file == file && rank.member.pid == own.pid && own.cause == late.own_cause && !own.where.label.empty() &&
         own.where.label == late.where.label &&
         std::ranges::count(rank.member.idle_shares, own.cause, &IdleShare::cause) > 0;
}

/// The findings of every file, and those on the job.
std::vector<Finding> compare_ranks(Job& job) {
  gather(job);
  match_collectives(job.ranks);
  gather_notices(job);
  const std::optional<Finding> late = straggler(job);
  std::vector<Finding> all;
  for (const std::optional<Finding>& finding : {stalled(job), late, comm(job, late ? *late->saving : 0)}) {
    if (finding) all.push_back(*finding);
  }
  apply_precedence(all);
  const size_t on_job = all.size();
  for (size_t file = 0; file < job.files.size(); ++file) {
    for (const Finding& own : job.files[file].findings) {
      if (yields(own, std::span(all).first(on_job))) continue;
      if (!late || !is_part_of(job, file, own, *late)) all.push_back(own);
    }
  }
  return all;
}

/// Makes those of one cause, kind and line into one, with the figures of their median.
std::vector<Finding> merge_alike(const Job& job, const std::vector<Finding>& findings) {
  std::map<std::tuple<Cause, std::string, std::string>, std::vector<const Finding*>> alike;
  for (const Finding& own : findings) alike[{own.cause, own.where.label, own.evidence.front().name}].push_back(&own);
  const bool in_step = std::ranges::any_of(job.ranks, &Rank::matched);
  std::vector<Finding> merged;
  for (const auto& [key, all] : alike) {
    const auto by_saving = largest_first(all, [](const Finding* own) { return -own->saving.value_or(0); });
    Finding& finding = merged.emplace_back(*by_saving[all.size() / 2]);
    if (is_of_job(finding.cause)) continue;
    finding.ranks.clear();
    finding.gpus.clear();
    for (const Finding* own : all) {
      finding.ranks.insert(finding.ranks.end(), own->ranks.begin(), own->ranks.end());
      finding.gpus.insert(finding.gpus.end(), own->gpus.begin(), own->gpus.end());
    }
    std::ranges::sort(finding.ranks);
    // Ranks in step gain nothing from a fix to a few of them, unless those are the ones that the others wait for.
    finding.note_only |= in_step && finding.saving && all.size() * 2 < job.ranks.size();
  }
  return merged;
}

}  // namespace

Statement with_ranks(Statement statement, std::string_view key, std::span<const Rank* const> ranks) {
  const bool numbered = std::ranges::all_of(ranks, [](const Rank* rank) { return rank->member.rank >= 0; });
  const bool on_gpus = std::ranges::all_of(
      ranks, [](const Rank* rank) { return rank->member.comm_ns > 0 && rank->member.device_index >= 0; });
  std::vector<int32_t> ids;
  for (const Rank* rank : ranks)
    ids.push_back(numbered ? rank->member.rank : on_gpus ? rank->member.device_index : rank->member.pid);
  using Unit = Quantity::Unit;
  return statement.ids(key, numbered ? Unit::ranks : on_gpus ? Unit::gpus : Unit::processes, std::move(ids));
}

std::vector<const Rank*> ranks_at(const Job& job, const std::vector<size_t>& positions) {
  std::vector<const Rank*> ranks(positions.size());
  std::ranges::transform(positions, ranks.begin(), [&](size_t i) { return &job.ranks[i]; });
  return ranks;
}

Finding finding_on(const Rank& rank, Cause cause) {
  const Member& member = rank.member;
  Finding finding{.cause = cause,
                  .device = member.device,
                  .process = member.process,
                  .pid = member.pid,
                  .device_index = member.device_index,
                  .host = member.host};
  if (member.rank >= 0) finding.ranks = {member.rank};
  return finding;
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
  Job job;
  job.files = std::move(files);
  job.bad_files = std::move(unreadable);
  static_cast<Ranking&>(job) = rank(merge_alike(job, compare_ranks(job)));
  return job;
}

void diagnose_within(Diagnosis& diagnosis) {
  auto job = std::make_shared<Job>();
  job->files = {*diagnosis.summary};
  std::vector<Finding> findings = compare_ranks(*job);
  static_cast<Ranking&>(*job) = rank(merge_alike(*job, findings));
  static_cast<Ranking&>(diagnosis) = rank(std::move(findings));
  if (job->stall || diagnosis.summary->distributed) diagnosis.job = std::move(job);
}

}  // namespace gpuwhy::job
