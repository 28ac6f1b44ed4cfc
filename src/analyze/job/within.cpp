// The job whose ranks are all in one recording, and its place in that recording's diagnosis.
#include "analyze/job/job.hpp"
#include "analyze/job/limits.hpp"
#include "analyze/job/member.hpp"

namespace gpuwhy::job {
namespace {

bool is_distributed(const Recording& recording, const Diagnosis& diagnosis) {
  return std::ranges::any_of(recording.processes.rows(), [](const Process& process) { return process.rank >= 0; }) ||
         std::ranges::any_of(diagnosis.devices,
                             [](const DeviceReport& report) { return report.trace && report.trace->comm_ns > 0; });
}

/// Spares the usual program a summary.
bool may_have_stalled(const Recording& recording) {
  return recording.fact("ending") != "exited with status 0" && !recording.host_samples.empty() &&
         recording.host_samples.back().time - recording.host_samples.front().time >= limits::kStall;
}

Job diagnose_alone(Summary summary) {
  std::vector<Summary> files;
  files.push_back(std::move(summary));
  return diagnose_job(std::move(files));
}

/// A host that waits for other ranks is not one that waits for something of its own.
void name_idle_time(const Recording& recording, TraceSummary& trace, const RankWaits& waits) {
  const auto is_comm = [&](Cause cause, StackId stack) {
    return (cause == Cause::host_wait || cause == Cause::no_work) && waits.when_blocked(stack);
  };
  const auto move = [](std::map<Cause, Nanos>& times, Cause from, Nanos time) {
    if (time == 0) return;
    times[Cause::comm] += time;
    times[from] -= time;
    if (times[from] == 0) times.erase(from);
  };
  for (IdlePiece& piece : trace.idle) {
    if (recording.processes[piece.process].rank < 0 || !is_comm(piece.cause, piece.stack)) continue;
    move(trace.idle_ns, piece.cause, piece.end - piece.start);
    move(trace.steady_idle_ns, piece.cause, trace.steady.overlap(when(piece)));
    piece.cause = Cause::comm;
  }
  for (Gap& gap : trace.longest_gaps) {
    if (trace.idle_ns.contains(Cause::comm) && is_comm(gap.cause, gap.stack)) gap.cause = Cause::comm;
  }
}

/// The job's own findings go in, and those that it has dropped go out. It merges what ranks have in common, where a
/// recording keeps each one's.
void update(const Recording& recording, const Job& job, const std::vector<Verdict>& verdicts,
            std::vector<Finding>& findings) {
  std::erase_if(findings, [&](const Finding& finding) {
    const std::string place = place_of(recording, finding.where).text;
    const auto same = [&](const Verdict& each) { return each.cause == finding.cause && each.where.text == place; };
    return std::ranges::none_of(job.findings, same) && std::ranges::none_of(job.notes, same);
  });
  for (const Verdict& verdict : verdicts) {
    if (!is_of_job(verdict.cause)) continue;
    const Member& member = std::ranges::find_if(job.ranks, [&](const Rank& rank) {
                             return rank.member.pid == verdict.pid && rank.member.device_index == verdict.device_index;
                           })->member;
    const auto next = std::ranges::find_if(findings, [&](const Finding& other) {
      return other.cause != Cause::stalled && other.saving.value_or(0) <= verdict.saving.value_or(1);
    });
    findings.insert(next, {verdict.cause, member.device, member.process, verdict.saving.optional(), verdict.where.frame,
                           verdict.headline, verdict.evidence, verdict.advice});
  }
}

}  // namespace

std::optional<Job> job_within(const Recording& recording, const Diagnosis& diagnosis, const Summary* summary) {
  const bool stalled = std::ranges::count(diagnosis.findings, Cause::stalled, &Finding::cause) > 0;
  if (!stalled && !is_distributed(recording, diagnosis)) return std::nullopt;
  return diagnose_alone(summary != nullptr ? *summary : summarize(recording, diagnosis));
}

void add_findings(const Recording& recording, const Summary& summary, Diagnosis& diagnosis) {
  const Job job = diagnose_alone(summary);
  update(recording, job, job.findings, diagnosis.findings);
  update(recording, job, job.notes, diagnosis.notes);
}

void name_waits(const Recording& recording, Diagnosis& diagnosis) {
  if (!is_distributed(recording, diagnosis)) return;
  const RankWaits waits(recording);
  for (DeviceReport& report : diagnosis.devices) {
    if (report.trace) name_idle_time(recording, *report.trace, waits);
  }
}

void add_findings(const Recording& recording, Diagnosis& diagnosis) {
  name_waits(recording, diagnosis);
  if (is_distributed(recording, diagnosis) || may_have_stalled(recording))
    add_findings(recording, summarize(recording, diagnosis), diagnosis);
}

}  // namespace gpuwhy::job
