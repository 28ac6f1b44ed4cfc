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
  Statement problem;
};

struct Job : Ranking {
  std::string id;
  int32_t world_size = 0;
  std::vector<Summary> files;  ///< Without their members.
  std::vector<Rank> ranks;
  std::vector<int32_t> missing_ranks;
  std::vector<BadFile> bad_files;
  std::optional<size_t> straggler;  ///< Its position in `ranks`.
  std::optional<Stall> stall;
  std::map<std::string, Reading> losses;
  std::vector<Statement> notices;
};

/// Parts summaries into runs, oldest first. A new run starts where the job's id changes or a rank comes a second time,
/// as after a requeue.
std::vector<std::vector<Summary>> split_runs(std::vector<Summary> files);

/// `files` are of one run. `unreadable` are only named.
Job diagnose_job(std::vector<Summary> files, std::vector<BadFile> unreadable = {});

/// Gives a diagnosis its findings: those of its summary, and those on the job whose ranks are all in it.
void diagnose_within(Diagnosis& diagnosis);

/// Adds a figure that names these ranks: by their numbers, or where they have none, by their GPUs or PIDs.
Statement with_ranks(Statement statement, std::string_view key, std::span<const Rank* const> ranks);
inline Statement with_rank(Statement statement, std::string_view key, const Rank* rank) {
  return with_ranks(std::move(statement), key, {&rank, 1});
}

/// The ranks at these positions.
std::vector<const Rank*> ranks_at(const Job& job, const std::vector<size_t>& positions);

}  // namespace gpuwhy::job
