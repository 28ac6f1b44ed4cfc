#include "analyze/causes/blame.hpp"

namespace gpuwhy::causes {
namespace {

class Compile final : public Detector {
  void add(const Evidence& evidence) override {
    // Loading what was compiled happens inside calls.
    calls_.add(evidence);
    pauses_.add(evidence, [&](Index call, Nanos cost) {
      const bool loads =
          evidence.idle.calls[call].cause == Cause::compile || evidence.timeline.calls[call]->kind == CallKind::load;
      return loads ? 0 : cost;
    });
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!pauses_.matters(accounts)) return std::nullopt;
    const Remedy remedy("stabilize-shapes");
    if (pauses_.instances.count() > 0) return accounts.finding(pauses_, pauses_.describe(accounts, "compile"), remedy);
    CallsBlame loading = calls_;
    loading.saved = pauses_.saved;
    return accounts.finding(
        loading, accounts.how_often(Statement("compile.loading").text("call", calls_.name(accounts)), calls_.count()),
        remedy);
  }

  PauseBlame pauses_{Cause::compile};
  CallsBlame calls_{Cause::compile};
};

}  // namespace

std::unique_ptr<Detector> compile() { return std::make_unique<Compile>(); }

}  // namespace gpuwhy::causes
