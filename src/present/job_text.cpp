#include "present/job_text.hpp"

#include <fmt/format.h>

#include <set>

#include "analyze/job/cost.hpp"
#include "base/units.hpp"
#include "model/names.hpp"
#include "present/catalog/catalog.hpp"
#include "present/finding_text.hpp"
#include "present/wording.hpp"

namespace gpuwhy {
namespace {

using job::Job;
using job::Rank;

/// More than this wait for --all.
constexpr size_t kMostRanks = 8;
constexpr size_t kMostFrames = 6;

std::string name_of_ranks(std::vector<int32_t> ranks) {
  return words_for(Statement().ids("", Quantity::Unit::ranks, std::move(ranks)).figures.front());
}

std::string name_of_ranks(std::span<const Rank* const> ranks) {
  return words_for(job::with_ranks({}, "", ranks).figures.front());
}

/// Of many ranks, those that wait least, a typical one, and the one that waits most.
std::vector<const Rank*> telling_ranks(std::vector<const Rank*> ranks) {
  std::ranges::stable_sort(ranks, {}, [](const Rank* rank) { return rank->member.exposed; });
  return {ranks[0], ranks[1], ranks[2], ranks[ranks.size() / 2], ranks.back()};
}

void put_shares(Page& page, const Job& job, Detail detail) {
  std::vector<const Rank*> ranks;
  for (const Rank& rank : job.ranks) {
    if (rank.is_measured()) ranks.push_back(&rank);
  }
  const size_t count = ranks.size();
  if (count < 2) return;
  if (count > most_listed(detail, kMostRanks)) ranks = telling_ranks(std::move(ranks));

  const bool split = std::ranges::any_of(ranks, &Rank::matched);
  std::vector<std::vector<std::string>> rows{{"", "working", "idle", "in collectives"}};
  if (split) rows[0].insert(rows[0].end(), {"waiting", "transfer", "hidden"});
  rows[0].emplace_back();
  for (const Rank* rank : ranks) {
    const job::Member& member = rank->member;
    auto& row = rows.emplace_back(std::vector{name_of_ranks(std::span(&rank, 1)), format_share(member.working),
                                              format_share(std::max(0.0, 1 - member.working - member.exposed)),
                                              format_share(member.exposed)});
    const auto matched = [&](double share) { return rank->matched ? format_share(share) : "n/a"; };
    if (split) row.insert(row.end(), {matched(rank->waiting), matched(rank->transfer), format_share(member.hidden)});
    row.push_back(member.device_index >= 0
                      ? fmt::format("{}{}GPU {}", member.host, member.host.empty() ? "" : " ", member.device_index)
                      : member.host);
  }
  page.skip_line();
  page.table(rows);
  if (ranks.size() < count)
    page.put(fmt::format("  Those that wait least, the median and the most. --all shows all {}.", format_count(count)),
             Tone::faint)
        .end_line();
  page.skip_line();
}

/// Threads that stand at one place share a line.
void put_threads(Page& page, const job::LastSeen& last, Detail detail) {
  std::map<std::pair<std::string, ThreadState>, std::vector<const job::ThreadPlace*>> places;
  for (const job::ThreadPlace& each : last.others) places[{each.where.label, each.state}].push_back(&each);
  size_t listed = 0;
  for (const auto& [place, threads] : places) {
    if (listed++ == most_listed(detail, kMostRanks))
      return page.put("  --all shows more threads.", Tone::faint).end_line();
    const job::ThreadPlace& first = *threads.front();
    const std::string more = threads.size() > 1 ? fmt::format(" and {} more", threads.size() - 1) : "";
    page.put(fmt::format("Thread {}{}, {}: ", first.thread, more, name_of(first.state)))
        .put(first.where.label, Tone::code)
        .put("   " + first.where.source, Tone::faint)
        .end_line();
  }
}

void put_stacks(Page& page, const Job& job, Detail detail) {
  if (!job.stall) return;
  const auto& groups = job.stall->groups;
  for (size_t i = 0; i < std::min(groups.size(), most_listed(detail)); ++i) {
    const job::LastSeen& last = job.ranks[groups[i].ranks.front()].member.last;
    if (last.stack.empty()) continue;
    page.skip_line();
    page.put("Last stack of " + name_of_ranks(job::ranks_at(job, groups[i].ranks)), Tone::strong);
    page.put(groups[i].differs ? ", which differs" : "", Tone::bad).end_line();
    // The user's own line is shown however deep the libraries go.
    for (size_t depth = 0; depth < last.stack.size(); ++depth) {
      const Place& frame = last.stack[depth];
      const bool own = frame.label == last.where.label;
      if (own || depth < most_listed(detail, kMostFrames)) {
        page.put("  " + frame.label, own ? Tone::code : Tone::plain).put("   " + frame.source, Tone::faint).end_line();
      } else if (depth == kMostFrames) {
        page.put("  ...", Tone::faint).end_line();
      }
    }
    put_threads(page, last, detail);
  }
  page.skip_line();
}

void put_heading(Page& page, const Job& job) {
  std::set<std::string> hosts;
  for (const Rank& rank : job.ranks) hosts.insert(rank.member.host);
  size_t ranks = 0;
  for (const job::Summary& file : job.files) ranks += file.ranks.size();
  std::string extent =
      ranks > 0 ? format_count(ranks, "rank", "ranks") : format_count(job.files.size(), "file", "files");
  if (ranks > 0 && job.world_size > 0 && !job.missing_ranks.empty()) extent += " of " + format_count(job.world_size);
  if (!hosts.empty() && !hosts.contains("")) extent += " on " + format_count(hosts.size(), "host", "hosts");
  page.put(job.id.empty() ? "Job" : "Job " + job.id, Tone::strong)
      .put(fmt::format("  {}, {}, {}", extent, format_count(job::Bill(job).gpus(), "GPU", "GPUs"),
                       time_of(std::ranges::max(job.files, {}, &job::Summary::duration_ns).duration_ns)))
      .end_line();
}

std::string whose_ranks(const Finding& finding) {
  if (is_of_job(finding.cause) || finding.ranks.empty()) return {};
  return "R" + name_of_ranks(finding.ranks).substr(1) + ": ";
}

void put_lacks(Page& page, const Job& job, Detail detail) {
  if (!job.missing_ranks.empty()) page.paragraph("Missing: ", name_of_ranks(job.missing_ranks) + ".", Tone::bad);
  const size_t listed = most_listed(detail);
  for (size_t i = 0; i < std::min(job.bad_files.size(), listed); ++i)
    page.paragraph("Bad file: ", words_for(job.bad_files[i].problem) + ".", Tone::bad);
  if (job.bad_files.size() > listed)
    page.paragraph("", fmt::format("{} more bad files with --all.", job.bad_files.size() - listed), Tone::bad);
  for (size_t i = 0; i < std::min(job.notices.size(), most_listed(detail, kMostRanks)); ++i)
    page.paragraph("Note: ", words_for(job.notices[i]), Tone::bad);
  if (!job.losses.empty()) page.paragraph("Lost: ", losses_sentence(job.losses), Tone::bad);
}

}  // namespace

void put_ranks(Page& page, const Job& job, Detail detail) {
  put_stacks(page, job, detail);
  put_shares(page, job, detail);
}

std::string text_report(const Job& job, TextStyle style, Detail detail) {
  Page page(style);
  put_heading(page, job);
  put_shares(page, job, detail);
  page.skip_line();
  put_findings(page, job.findings, detail, whose_ranks);
  if (job.findings.empty()) page.put("No fix was found that would save 10% of the time.", Tone::strong).end_line();
  page.skip_line();
  put_notes(page, job.notes, detail, whose_ranks);
  put_stacks(page, job, detail);
  put_lacks(page, job, detail);
  return page.text();
}

}  // namespace gpuwhy
