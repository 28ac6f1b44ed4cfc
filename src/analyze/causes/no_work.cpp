#include <fmt/core.h>

#include "analyze/causes/causes.hpp"
#include "base/units.hpp"

namespace gpuwhy::causes {

Verdict no_work(const Evidence& evidence) {
  if (evidence.idle_share(Cause::no_work) < limits::kFinding) return std::nullopt;
  auto time = evidence.host_time(Cause::no_work);
  if (!time) return std::nullopt;
  Finding& finding = time->finding;
  finding.saving.reset();
  finding.headline = "The program waits for requests.";
  finding.evidence = fmt::format("For {} of the time it has nothing to do, which is no fault.",
                                 format_share(evidence.idle_share(Cause::no_work)));
  finding.advice = "To see what limits it, record it under full load.";
  return finding;
}

}  // namespace gpuwhy::causes
