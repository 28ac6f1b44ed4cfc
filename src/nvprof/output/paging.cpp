// The summary of unified memory.
#include <fmt/core.h>

#include <utility>

#include "nvprof/output/quantity.hpp"
#include "nvprof/output/tally.hpp"
#include "present/csv_cell.hpp"

namespace gpuwhy::nvprof {
namespace {

struct Line {
  std::string_view name;
  PagingKind kind;
  size_t side;  ///< Which of `devices_of` the event counts for.
  bool sized;
  bool timed;
};

constexpr size_t kEverySide = SIZE_MAX;
constexpr size_t kTotalWidth = 10;

constexpr Line kLines[] = {{"Host To Device", PagingKind::to_device, 0, true, true},
                           {"Device To Host", PagingKind::to_host, 0, true, true},
                           {"Gpu page fault groups", PagingKind::gpu_fault, 0, false, true},
                           {"Memory thrashes", PagingKind::thrash, kEverySide, true, false},
                           {"Page throttles", PagingKind::throttle, 0, false, true},
                           {"Remote mapping from device", PagingKind::map, 0, true, false},
                           {"Remote mapping to device", PagingKind::map, 1, true, false},
                           {"Transfers from Device", PagingKind::peer, 0, true, true},
                           {"Transfers to Device", PagingKind::peer, 1, true, true}};

struct Traffic {
  Total bytes;
  double time = 0;
};

using DeviceTraffic = std::map<const Line*, Traffic>;

std::map<uint32_t, DeviceTraffic> traffic_of(const Profile& profile, bool between_devices) {
  std::map<uint32_t, DeviceTraffic> all;
  for (const Paging& event : profile.paging) {
    if (!between_devices && (event.kind == PagingKind::thrash || event.kind >= PagingKind::map)) continue;
    const std::vector<uint32_t> devices = devices_of(profile, event);
    for (const Line& line : kLines) {
      for (size_t side = 0; line.kind == event.kind && side < devices.size(); ++side) {
        if (line.side != side && line.side != kEverySide) continue;
        Traffic& traffic = all[devices[side]][&line];
        traffic.bytes.add(static_cast<double>(event.value));
        traffic.time += static_cast<double>(event.end - event.start);
      }
    }
  }
  return all;
}

std::string time_cell(const Printer& out, double nanoseconds) {
  Quantity time = Quantity::fitted(Measure::time, nanoseconds);
  const bool fixed = out.options.unit <= TimeUnit::s;
  if (fixed) time.scale = static_cast<size_t>(out.options.unit);
  if (out.options.csv) return time.csv_digits().append(time.unit());
  return fixed ? fmt::format("{:>{}}{}", time.digits(kTotalWidth), kTotalWidth, time.unit())
               : time.with_unit(kTotalWidth);
}

void print_text_line(Printer& out, const Line& line, const Traffic& traffic) {
  const Total& bytes = traffic.bytes;
  const auto size = [&](double value, size_t width = 8) {
    return line.sized ? Quantity::fitted(Measure::bytes, value).with_unit(width) : "-";
  };
  out.line(fmt::format("{:8}  {:>8}  {:>8}  {:>8}  {:>10}  {:>10}  {}", bytes.count, size(bytes.mean()),
                       size(bytes.least), size(bytes.most), size(bytes.sum, kTotalWidth),
                       line.timed ? time_cell(out, traffic.time) : "-", line.name));
}

/// Scripts expect nvprof's slips: a line with no sizes has its count as the total size, and one with no time has its
/// total size as the time.
void print_csv_line(Printer& out, uint32_t device, const Line& line, const Traffic& traffic) {
  const Total& bytes = traffic.bytes;
  const auto size = [](double value) {
    const Quantity quantity = Quantity::fitted(Measure::bytes, value);
    return quantity.csv_digits().append(quantity.unit());
  };
  const std::string sizes = line.sized
                                ? fmt::format("{},{},{},{},{}", bytes.count, size(bytes.mean()), size(bytes.least),
                                              size(bytes.most), line.timed ? size(bytes.sum) : "")
                                : ",,,," + size(static_cast<double>(bytes.count));
  out.line(fmt::format(R"({},{},{},"{}")", csv_cell(out.device(device), true), sizes,
                       time_cell(out, line.timed ? traffic.time : bytes.sum), line.name));
}

}  // namespace

std::vector<uint32_t> devices_of(const Profile& profile, const Paging& event) {
  switch (event.kind) {
    case PagingKind::to_device: return {event.to};
    case PagingKind::cpu_fault: return {};
    case PagingKind::map:
    case PagingKind::peer: return {event.from, event.to};
    case PagingKind::thrash: break;
    default: return {event.from};
  }
  std::vector<uint32_t> devices;
  for (const auto& [ordinal, device] : profile.devices) {
    if (ordinal < 32 && (event.from >> ordinal & 1U) != 0) devices.push_back(ordinal);
  }
  return devices;
}

void print_paging(Printer& out, std::optional<uint32_t> device) {
  auto all = traffic_of(out.profile, !device);
  std::erase_if(all, [&](const auto& entry) {
    return device ? entry.first != *device : !out.profile.devices.contains(entry.first);
  });
  if (device ? all.empty() : out.profile.paging.empty()) return;
  out.line();
  out.message("Unified Memory profiling result:");
  for (bool first = true; const auto& [ordinal, lines] : all) {
    if (!out.options.csv) {
      out.line(fmt::format("Device \"{}\"", out.device(ordinal)));
      out.line("   Count  Avg Size  Min Size  Max Size  Total Size  Total Time  Name");
    } else if (std::exchange(first, false)) {
      out.line(R"("Device","Count","Avg Size","Min Size","Max Size","Total Size","Total Time","")");
    }
    for (const auto& [line, traffic] : lines) {
      out.options.csv ? print_csv_line(out, ordinal, *line, traffic) : print_text_line(out, *line, traffic);
    }
  }
  const auto faults = std::ranges::count(out.profile.paging, PagingKind::cpu_fault, &Paging::kind);
  if (!device && faults > 0) out.line(fmt::format("Total CPU Page faults: {}", faults));
}

}  // namespace gpuwhy::nvprof
