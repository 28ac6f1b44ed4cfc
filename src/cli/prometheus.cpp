#include "cli/prometheus.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <array>
#include <mutex>
#include <set>

#include "base/error.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "model/names.hpp"

namespace gpuwhy::cli {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;
using Families = std::vector<prometheus::MetricFamily>;

/// Prometheus wants ratios, hertz and seconds.
double to_base_unit(Metric::Unit unit) {
  using enum Metric::Unit;
  return unit == percent ? 0.01 : unit == megahertz ? 1e6 : unit == microseconds ? 1e-6 : 1;
}

Labels with(Labels labels, const Labels& more) {
  labels.insert(labels.end(), more.begin(), more.end());
  return labels;
}

/// An unknown value has no series.
void put(Families& families, std::string_view name, const char* help, const Labels& labels, Reading value) {
  if (!value) return;
  const std::string full = fmt::format("gpuwhy_{}", name);
  auto family = std::ranges::find(families, full, &prometheus::MetricFamily::name);
  const auto type = name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
  if (family == families.end()) family = families.insert(family, {full, help, type});
  family->metric.push_back({.label = labels, .counter = {*value}, .gauge = {*value}});
}

Labels labels_of(const LiveGpu& gpu) { return {{"gpu", gpu.number}, {"uuid", gpu.uuid}}; }

void put_links(Families& all, const LiveGpu& gpu) {
  for (const auto& [number, link] : gpu.nvlinks.links()) {
    const NvLinkReport& total = link.total;
    const Labels labels = with(labels_of(gpu), {{"link", std::to_string(number)}});
    put(all, "nvlink_up", "Whether the link is active.", labels, link.latest.active);
    put(all, "nvlink_capacity_bytes_per_second", "What the link can carry each way.", labels,
        total.link.max_bytes_per_s);
    put(all, "nvlink_transmit_bytes_total", "Payload sent since gpuwhy started.", labels, total.tx_bytes);
    put(all, "nvlink_receive_bytes_total", "Payload received since gpuwhy started.", labels, total.rx_bytes);
    put(all, "nvlink_errors_total", "Errors of every kind since gpuwhy started.", labels, total.errors);
  }
}

void put_gpu(Families& all, const LiveGpu& gpu, const LiveMachine& machine) {
  const Labels labels = labels_of(gpu);
  put(all, "gpu_info", "The GPU's model and driver.", with(labels, {{"name", gpu.name}, {"driver", machine.driver}}),
      1);
  put(all, "gpu_up", "Whether the driver can reach the GPU.", labels, gpu.lost ? 0 : 1);
  put(all, "gpu_memory_size_bytes", "All of the GPU's memory.", labels, gpu.device.memory_bytes);
  for (const Metric& metric : gpu_metrics()) {
    if (!metric.prometheus.empty())
      put(all, metric.prometheus, metric.meaning, labels, *(gpu.now.*metric.column) * to_base_unit(metric.unit));
  }
  // A counter that began only with its first event would hide that event from `increase`.
  std::map<std::string, Nanos> throttled = gpu.throttled_ns;
  if (gpu.now.clock_reasons)
    throttled.insert(
        {{"sw-power-cap", 0}, {"sw-thermal", 0}, {"hw-thermal", 0}, {"hw-slowdown", 0}, {"hw-power-brake", 0}});
  for (const auto& [reason, time] : throttled) {
    put(all, "gpu_throttled_seconds_total", "Sampled time for which the reason held the clocks down.",
        with(labels, {{"reason", reason}}), static_cast<double>(time) / kSecond);
  }
  auto xids = gpu.xids;
  for (const auto& [code, meaning] : common_xids()) {
    if (machine.reports_xids) xids.try_emplace(std::to_string(code), 0);
  }
  for (const auto& [code, count] : xids)
    put(all, "gpu_xid_errors_total", "Xid errors since gpuwhy started.", with(labels, {{"xid", code}}),
        static_cast<double>(count));
  if (!gpu.lost) put_links(all, gpu);
}

Families families_of(const LiveMachine& machine) {
  Families all;
  put(all, "last_sample_timestamp_seconds", "When the driver last answered.", {},
      static_cast<double>(wall_clock_ns() - (monotonic_ns() - machine.time)) / kSecond);
  for (const LiveGpu& gpu : machine.gpus) put_gpu(all, gpu, machine);
  for (const LiveProcess& process : machine.processes) {
    if (process.ended) continue;
    // Arguments stay out: whoever can reach the port would see them.
    const std::string program(base_name(std::string_view(process.command).substr(0, process.command.find(' '))));
    const Labels labels = with(labels_of(machine.gpus[process.gpu]),
                               {{"pid", std::to_string(process.pid)}, {"user", process.user}, {"program", program}});
    put(all, "process_memory_bytes", "GPU memory that the driver charges the process.", labels, process.memory_bytes);
    put(all, "process_peak_memory_bytes", "The most of that which was sampled, or which accounting kept.", labels,
        process.peak_bytes);
    put(all, "process_utilization_ratio", "Share of the time with its kernels running.", labels,
        *process.utilization_pct / 100);
  }
  return all;
}

}  // namespace

std::string parse_listen_address(const std::string& given) {
  const size_t colon = given.rfind(':');
  const auto port = parse_integer<uint16_t>(given.substr(colon + 1));
  if (!port) throw Error("'" + given + "' is not PORT or HOST:PORT");
  std::string host = colon == std::string::npos || colon == 0 ? "127.0.0.1" : given.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const addrinfo wanted{.ai_family = contains(host, ":") ? AF_INET6 : AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &wanted, &found))
    throw Error("'" + host + "': " + gai_strerror(error));
  std::array<char, NI_MAXHOST> numbers{};
  getnameinfo(found->ai_addr, found->ai_addrlen, numbers.data(), numbers.size(), nullptr, 0, NI_NUMERICHOST);
  freeaddrinfo(found);
  return wanted.ai_family == AF_INET6 ? fmt::format("[{}]:{}", numbers.data(), *port)
                                      : fmt::format("{}:{}", numbers.data(), *port);
}

class MetricsServer::Latest : public prometheus::Collectable {
 public:
  void set(Families families) {
    const std::scoped_lock lock(mutex_);
    families_ = std::move(families);
  }

  Families Collect() const override {
    const std::scoped_lock lock(mutex_);
    Families families = families_;
    const auto xids = std::ranges::find(families, "gpuwhy_gpu_xid_errors_total", &prometheus::MetricFamily::name);
    if (xids != families.end()) begin_at_zero(*xids);
    return families;
  }

 private:
  /// A rare Xid has no series until it comes. So that `increase` sees it, the first scrape after that gets 0.
  void begin_at_zero(prometheus::MetricFamily& family) const {
    const bool scraped_before = !scraped_.empty();
    for (prometheus::ClientMetric& series : family.metric) {
      if (scraped_.insert(series.label).second && scraped_before) series.counter.value = 0;
    }
  }

  mutable std::mutex mutex_;
  mutable std::set<Labels> scraped_;
  Families families_;
};

MetricsServer::MetricsServer(const std::string& address, const LiveMachine& machine)
    : latest_(std::make_shared<Latest>()) {
  publish(machine);
  try {
    // A client that sends nothing holds a thread until the timeout, so there are many. Idle ones cost next to nothing.
    exposer_ = std::make_unique<prometheus::Exposer>(
        std::vector<std::string>{"listening_ports", address, "num_threads", "128", "request_timeout_ms", "5000"});
  } catch (const std::exception&) {
    throw Error("cannot listen on " + address +
                ": the port is in use or reserved for root, or the address is not this machine's");
  }
  exposer_->RegisterCollectable(latest_);
  url_ =
      fmt::format("http://{}:{}/metrics", address.substr(0, address.rfind(':')), exposer_->GetListeningPorts().at(0));
}

MetricsServer::~MetricsServer() = default;

void MetricsServer::publish(const LiveMachine& machine) { latest_->set(families_of(machine)); }

}  // namespace gpuwhy::cli
