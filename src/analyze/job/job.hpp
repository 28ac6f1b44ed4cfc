// The diagnosis of a job, from the summaries of its recordings. docs/distributed.md explains how it is reached.
#pragma once

#include <optional>

#include "analyze/job/summary.hpp"

namespace gpuwhy::job {

/// A member, and what comparing it with the others shows.
struct Rank {
  Member member;
  size_t file = 0;
  std::optional<Nanos> clock_offset_ns;  ///< How far its clock is ahead of the first's; nothing where it is not known.

  // Its exposed time in collectives that were matched with another rank's, over the whole recording.
  Nanos waiting_ns = 0;
  Nanos transfer_ns = 0;

  // The same as shares of `member.compared_ns`.
  double waiting = 0;
  double transfer = 0;
  bool matched = false;  ///< Whether those four are known.

  /// "rank 3", or "GPU 1" or "process 4242" where there is no number.
  std::string name() const;
  bool is_measured() const { return member.compared_ns > 0; }
};

/// The ranks that a stalled job has at one place.
struct StalledGroup {
  std::vector<size_t> ranks;  ///< Positions in `Job::ranks`.
  bool differs = false;       ///< The others wait for these.
};

struct Stall {
  Nanos duration_ns = 0;
  std::vector<StalledGroup> groups;  ///< The one that differs first.
};

struct BadFile {
  std::string path;
  std::string problem;
};

struct Job {
  std::string id;
  int32_t world_size = 0;
  std::vector<Summary> files;  ///< Without their members.
  std::vector<Rank> ranks;
  std::vector<int32_t> missing_ranks;
  std::vector<BadFile> bad_files;
  std::optional<size_t> straggler;  ///< Its position in `ranks`.
  std::optional<Stall> stall;
  std::vector<Verdict> findings;  ///< A stall first, then the largest saving.
  std::vector<Verdict> notes;
  std::map<std::string, Reading> losses;
  std::vector<std::string> notices;
};

/// Whether a cause concerns all ranks, whichever one it points at.
inline bool is_of_job(Cause cause) {
  return cause == Cause::comm || cause == Cause::straggler || cause == Cause::stalled;
}

/// Parts summaries into runs, oldest first. A new run starts where the job's id changes or a rank comes a second time,
/// as after a requeue.
std::vector<std::vector<Summary>> split_runs(std::vector<Summary> files);

/// `files` are of one run. `unreadable` are only named.
Job diagnose_job(std::vector<Summary> files, std::vector<BadFile> unreadable = {});

/// The job within one recording; nothing for a program that is neither distributed nor stalled. With no `summary`, it
/// makes one.
std::optional<Job> job_within(const Recording& recording, const Diagnosis& diagnosis, const Summary* summary);

/// Adds `comm`, `straggler` and `stalled` to a diagnosis, in place of what they explain.
void add_findings(const Recording& recording, const Summary& summary, Diagnosis& diagnosis);

/// Gives the cause `comm` to the idle time in which a rank's host waited for the others.
void name_waits(const Recording& recording, Diagnosis& diagnosis);

/// Does both, for a recording that is whole in memory.
void add_findings(const Recording& recording, Diagnosis& diagnosis);

/// "rank 3", or "ranks 0-2, 5 and 7". Of a very long list, its beginning and a count.
std::string ranks_text(std::vector<int32_t> ranks);

/// The same for positions in `job.ranks`, which need not have numbers.
std::string names_text(const Job& job, const std::vector<size_t>& positions);

std::string capitalized(std::string text);

}  // namespace gpuwhy::job
