#include "model/launcher.hpp"

#include "base/text.hpp"

namespace gpuwhy {
namespace {

/// A launcher's own variables come first: under `srun torchrun`, Slurm's count machines.
constexpr std::pair<const char*, const char*> kRankAndSize[] = {{"RANK", "WORLD_SIZE"},
                                                                {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                                                {"PMI_RANK", "PMI_SIZE"},
                                                                {"SLURM_PROCID", "SLURM_NTASKS"}};

/// A scheduler's id comes first, since it is the one that people know their job by.
constexpr const char* kJobIds[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE"};

std::string fact_key(const char* variable) { return std::string("env.") + variable; }

}  // namespace

Launch read_launch(const std::function<std::string(const char*)>& variable) {
  Launch launch;
  for (const char* name : kJobIds) {
    // torchrun's id is "none" unless it is given one.
    if (launch.job.empty() && variable(name) != "none") launch.job = variable(name);
  }
  for (const auto& [rank_name, size_name] : kRankAndSize) {
    const int32_t rank = parse_integer<int32_t>(variable(rank_name)).value_or(-1);
    const int32_t size = parse_integer<int32_t>(variable(size_name)).value_or(0);
    if (rank < 0 || (rank == 0 && size < 2)) continue;
    launch.rank = rank;
    launch.world_size = size > rank ? size : 0;
    break;
  }
  return launch;
}

Launch launch_of(const Recording& recording, ProcessId process) {
  return read_launch(
      [&](const char* name) { return std::string(recording.fact(fact_key(name), process).value_or("")); });
}

void add_launch_facts(Recording& recording, const std::function<std::string(const char*)>& variable) {
  const auto keep = [&](const char* name) {
    if (const std::string value = variable(name); !value.empty()) recording.add_fact(fact_key(name), value);
  };
  for (const char* name : kJobIds) keep(name);
  for (const auto& [rank, size] : kRankAndSize) {
    keep(rank);
    keep(size);
  }
}

}  // namespace gpuwhy
