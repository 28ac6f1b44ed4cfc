// A processor that touches a page of managed memory which is elsewhere stalls until the driver has moved it. That reads
// as the kernel's own time, or as the host's. A prefetch moves the same bytes in bulk, at the link's rate.
#include "analyze/causes/blame.hpp"
#include "analyze/hardware.hpp"

namespace gpuwhy::causes {
namespace {

class PageFaults final : public Detector {
  void add(const Evidence& evidence) override {
    const Timeline& timeline = evidence.timeline;
    const Interval steady = evidence.phases.steady;
    const Nanos faulting = timeline.gpu_faults.overlap(steady) + timeline.host_faults.overlap(steady);
    if (faulting == 0) return;
    double bytes = 0;
    for (const Migration& row : rows_in(evidence.recording.migrations, steady)) {
      if (row.prefetch || row.device != timeline.device) continue;
      bytes += row.bytes.value_or(0);
      (row.kind == MigrationKind::to_host ? returned_bytes_ : moved_bytes_) += row.bytes.value_or(0);
      faults_ += row.faults.value_or(0);
    }
    rate_ = pinned_copy_rate(evidence.recording, timeline.device, Direction::to_device);
    const double avoidable = 1 - std::min(ratio(bytes / rate_ * kSecond, faulting), 1.0);
    const auto less = [&](Nanos time, Nanos stalled) {
      return time - static_cast<Nanos>(avoidable * static_cast<double>(stalled));
    };

    const Fix on_host{.pause = [&](Index call, Nanos pause) {
      return less(pause, evidence.pauses.time_before(call, Cause::page_faults));
    }};
    const Nanos saved_before = kernels_.saved;
    const bool kernels_wait = kernels_.add(
        evidence, timeline.by_start,
        [&](Index i) -> std::optional<Nanos> {
          const Operation& kernel = evidence.operation(i);
          const Nanos stalled = computes(kernel) ? timeline.gpu_faults.overlap(when(kernel)) : 0;
          stalled_ns_ += stalled;
          return stalled > 0 ? std::optional(less(kernel.duration(), stalled)) : std::nullopt;
        },
        on_host);
    const Nanos saved = kernels_wait ? kernels_.saved - saved_before : evidence.replay.saved(on_host);
    kernels_.saved = saved_before + std::max<Nanos>(saved - cost_of_tracing_migrations(evidence.graph), 0);
    host_.add(evidence);
  }

  std::optional<Finding> conclude(const Accounts& accounts) const override {
    if (!kernels_.matters(accounts) && !host_.matters(accounts)) return std::nullopt;
    const auto if_any = [](double value) { return known_when(value > 0, value); };
    Statement evidence =
        Statement("page-faults").text("kernel", kernel_label(accounts.recording.text(kernels_.typical().name)));
    evidence.share("stalled", if_any(std::min(accounts.share(stalled_ns_), kernels_.share(accounts))));
    evidence.share("idle", known_when(host_.matters(accounts), accounts.trace().idle_share(Cause::page_faults)));
    evidence.count("faults", if_any(faults_))
        .bytes("moved", if_any(moved_bytes_))
        .bytes("returned", if_any(returned_bytes_));
    Finding finding = accounts.finding(kernels_, evidence.rate("assumed_rate", rate_),
                                       Remedy("prefetch-managed-memory").flag("host_touches", host_.matters(accounts)));
    // Where the host takes the pages back, the kernels only suffer from that.
    if (host_.matters(accounts) && !host_.lines.empty())
      finding.where = place_of(accounts.recording, host_.lines.top());
    return finding;
  }

  WorkBlame kernels_{Cause::page_faults};
  PauseBlame host_{Cause::page_faults};
  Nanos stalled_ns_ = 0;
  double moved_bytes_ = 0, returned_bytes_ = 0, faults_ = 0, rate_ = 0;
};

}  // namespace

std::unique_ptr<Detector> page_faults() { return std::make_unique<PageFaults>(); }

}  // namespace gpuwhy::causes
