#include "analyze/account/nvlink.hpp"

#include <utility>

#include "analyze/statistics.hpp"
#include "analyze/thresholds.hpp"
#include "model/names.hpp"
#include "model/plausible.hpp"

namespace gpuwhy {
namespace {

/// Unknown where someone has reset the counter.
Reading growth(Reading before, Reading after) { return *after >= *before ? Reading(*after - *before) : Reading(); }

void add_to(Reading& total, Reading more) {
  if (more) total = total.value_or(0) + *more;
}

}  // namespace

std::string peer_label(const Recording& recording, const NvLink& link) {
  if (link.peer != DeviceId::none) return device_label(recording.devices[link.peer]);
  if (link.peer_kind == PeerKind::nvswitch) return "switch";
  if (link.peer_kind == PeerKind::cpu) return "CPU";
  return link.peer_pci_bus != StringId::none ? recording.text(link.peer_pci_bus) : "n/a";
}

void NvLinkMeter::add(const Recording& recording, DeviceId device, Interval time) {
  for (const NvLink& link : recording.nvlinks) {
    if (link.device == device) links_[link.number].total.link = link;
  }
  for (const NvLinkSample& sample : recording.nvlink_samples) {
    if (sample.device == device && time.contains(sample.time)) add(sample);
  }
}

void NvLinkMeter::add(const NvLinkSample& sample) {
  Link& link = links_[sample.number];
  NvLinkReport& total = link.total;
  const NvLinkSample before = std::exchange(link.latest, sample);
  total.link.device = sample.device;
  total.link.number = sample.number;
  if (sample.active) total.active = *sample.active != 0;
  if (!sample.errors) link.latest.errors = before.errors;
  if (sample.errors) add_to(total.errors, growth(before.errors, sample.errors).value_or(0));

  const Reading sent = growth(before.tx_bytes, sample.tx_bytes);
  const Reading received = growth(before.rx_bytes, sample.rx_bytes);
  const Nanos length = sample.time - before.time;
  link.tx_bytes_per_s = link.rx_bytes_per_s = {};
  if (length <= 0 || !is_possible_nvlink_traffic(*sent, length) || !is_possible_nvlink_traffic(*received, length))
    return;
  link.measured_ns += length;
  measured_ = {measured_.length() > 0 ? measured_.start : before.time, sample.time};
  const auto count = [&](double bytes, Reading& sum, Statistic& rates) {
    const double rate = ratio(bytes * kSecond, length);
    add_to(sum, bytes);
    rates = {ratio(*sum * kSecond, link.measured_ns), std::max(rate, rates.max.value_or(0)), rates.count + 1};
    return rate;
  };
  link.tx_bytes_per_s = count(*sent, total.tx_bytes, total.tx_bytes_per_s);
  link.rx_bytes_per_s = count(*received, total.rx_bytes, total.rx_bytes_per_s);
  if (latest_rate_.first != sample.time) latest_rate_ = {sample.time, 0};
  latest_rate_.second += std::max(*link.tx_bytes_per_s, *link.rx_bytes_per_s);
  peak_bytes_per_s_ = std::max(peak_bytes_per_s_, latest_rate_.second);
}

size_t NvLinkMeter::active() const {
  return static_cast<size_t>(
      std::ranges::count_if(links_, [](const auto& link) { return link.second.total.active == true; }));
}

Reading NvLinkMeter::max_bytes_per_s() const {
  double sum = 0;
  for (const auto& [number, link] : links_) sum += link.total.active == true ? *link.total.link.max_bytes_per_s : 0;
  return sum > 0 ? Reading(sum) : Reading();
}

Reading NvLinkMeter::tx_bytes() const {
  Reading sum;
  for (const auto& [number, link] : links_) add_to(sum, link.total.tx_bytes);
  return sum;
}

Reading NvLinkMeter::rx_bytes() const {
  Reading sum;
  for (const auto& [number, link] : links_) add_to(sum, link.total.rx_bytes);
  return sum;
}

NvLinkUse NvLinkMeter::use(const Device& device) const {
  if (device.nvlink_count == 0) return NvLinkUse::absent;
  if (peak_bytes_per_s_ >= limits::kNvLinkInUse) return NvLinkUse::used;
  if (!links_.empty() &&
      std::ranges::all_of(links_, [](const auto& link) { return link.second.total.active == false; }))
    return NvLinkUse::inactive;
  return tx_bytes() ? NvLinkUse::unused : NvLinkUse::unknown;
}

std::vector<Statement> NvLinkMeter::answer(const Device& device) const {
  const NvLinkUse how = use(device);
  if (active() == 0 && (how == NvLinkUse::unknown || how == NvLinkUse::unused)) return {};
  Statement state("nvlink." + std::string(name_of(how)));
  const auto mean = [&](Reading bytes) { return ratio(*bytes * kSecond, measured_.length()); };
  state.count("links", links_.size()).count("active", known_when(active() < links_.size(), active()));
  state.rate("capacity", max_bytes_per_s()).rate("out", mean(tx_bytes())).rate("in", mean(rx_bytes()));
  std::vector<Statement> answer{state.rate("peak", peak_bytes_per_s_)};
  Reading errors;
  for (const auto& [number, link] : links_) add_to(errors, link.total.errors);
  if (*errors > 0 && how != NvLinkUse::inactive) answer.push_back(Statement("nvlink.errors").count("errors", errors));
  return answer;
}

}  // namespace gpuwhy
