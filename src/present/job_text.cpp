#include "present/job_text.hpp"

#include <fmt/format.h>

#include <set>

#include "analyze/job/cost.hpp"
#include "base/units.hpp"
#include "present/finding_text.hpp"
#include "present/wording.hpp"

namespace gpuwhy {
namespace {

using job::Job;
using job::Rank;
using job::Verdict;

/// More than this wait for --all.
constexpr size_t kMostRanks = 8;
constexpr size_t kMostListedOfJob = 4;
constexpr size_t kMostFrames = 6;

size_t most(size_t limit, Detail detail) { return detail == Detail::all ? SIZE_MAX : limit; }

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
  if (count > most(kMostRanks, detail)) ranks = telling_ranks(std::move(ranks));

  const bool split = std::ranges::any_of(ranks, &Rank::matched);
  std::vector<std::vector<std::string>> rows{{"", "working", "idle", "in collectives"}};
  if (split) rows[0].insert(rows[0].end(), {"waiting", "transfer", "hidden"});
  rows[0].emplace_back();
  for (const Rank* rank : ranks) {
    const job::Member& member = rank->member;
    auto& row = rows.emplace_back(std::vector{rank->name(), format_share(member.working),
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

void put_stacks(Page& page, const Job& job, Detail detail) {
  if (!job.stall) return;
  const auto& groups = job.stall->groups;
  for (size_t i = 0; i < std::min(groups.size(), most(kMostListedOfJob, detail)); ++i) {
    const job::LastSeen& last = job.ranks[groups[i].ranks.front()].member.last;
    if (last.stack.empty()) continue;
    page.skip_line();
    page.put("Last stack of " + job::names_text(job, groups[i].ranks), Tone::strong);
    page.put(groups[i].differs ? ", which differs" : "", Tone::bad).end_line();
    // The user's own line is shown however deep the libraries go.
    for (size_t depth = 0; depth < last.stack.size(); ++depth) {
      const job::Place& frame = last.stack[depth];
      const bool own = frame.text == last.where.text;
      if (own || depth < most(kMostFrames, detail)) {
        page.put("  " + frame.text, own ? Tone::code : Tone::plain).put("   " + frame.source, Tone::faint).end_line();
      } else if (depth == kMostFrames) {
        page.put("  ...", Tone::faint).end_line();
      }
    }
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

std::string headline_of(const Verdict& verdict) {
  const bool own = !job::is_of_job(verdict.cause) && !verdict.ranks.empty();
  return (own ? job::capitalized(job::ranks_text(verdict.ranks)) + ": " : "") + verdict.headline;
}

void put_finding(Page& page, const Verdict& verdict, const std::string& label) {
  put_finding(page, label,
              {headline_of(verdict), verdict.saving.optional(), verdict.where.text, verdict.where.source,
               verdict.evidence, verdict.advice});
}

void put_findings(Page& page, const Job& job, Detail detail) {
  const size_t listed = most(kMostListedOfJob, detail);
  for (size_t i = 0; i < std::min(job.findings.size(), listed); ++i) {
    put_finding(page, job.findings[i], fmt::format("{}. ", i + 1));
    page.skip_line();
  }
  if (job.findings.size() > listed)
    page.paragraph("", fmt::format("{} more with --all.", job.findings.size() - listed));
  if (job.findings.empty()) page.put("No fix was found that would save 10% of the time.", Tone::strong).end_line();
  page.skip_line();
  for (size_t i = 0; i < std::min(job.notes.size(), listed); ++i) {
    const Verdict& note = job.notes[i];
    if (detail == Detail::all) {
      put_finding(page, note, "Note: ");
    } else {
      page.paragraph("Note: ",
                     note_sentence({headline_of(note), note.saving.optional(), note.where.text, {}, note.evidence}));
    }
  }
}

void put_lacks(Page& page, const Job& job, Detail detail) {
  if (!job.missing_ranks.empty()) page.paragraph("Missing: ", job::ranks_text(job.missing_ranks) + ".", Tone::bad);
  const size_t listed = most(kMostListedOfJob, detail);
  for (size_t i = 0; i < std::min(job.bad_files.size(), listed); ++i)
    page.paragraph("Bad file: ", job.bad_files[i].problem + ".", Tone::bad);
  if (job.bad_files.size() > listed)
    page.paragraph("", fmt::format("{} more bad files with --all.", job.bad_files.size() - listed), Tone::bad);
  for (size_t i = 0; i < std::min(job.notices.size(), most(kMostRanks, detail)); ++i)
    page.paragraph("Note: ", job.notices[i], Tone::bad);
  if (!job.losses.empty()) page.paragraph("Lost: ", losses_sentence({.losses = job.losses}), Tone::bad);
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
  put_findings(page, job, detail);
  put_stacks(page, job, detail);
  put_lacks(page, job, detail);
  return page.text();
}

}  // namespace gpuwhy
