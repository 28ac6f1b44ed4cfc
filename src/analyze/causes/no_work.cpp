#include "analyze/causes/blame.hpp"

namespace gpuwhy::causes {
namespace {

class NoWork final : public Detector {
  void add(const Evidence& evidence) override { blame_.add(evidence); }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    const double share = accounts.trace().idle_share(Cause::no_work);
    if (share < limits::kFinding) return std::nullopt;
    Finding finding = accounts.finding(blame_, Statement("no-work").share("share", share), Remedy("record-under-load"));
    finding.saving.reset();
    return finding;
  }

  PauseBlame blame_{Cause::no_work};
};

}  // namespace

std::unique_ptr<Detector> no_work() { return std::make_unique<NoWork>(); }

}  // namespace gpuwhy::causes
