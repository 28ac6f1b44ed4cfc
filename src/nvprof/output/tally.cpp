#include "nvprof/output/tally.hpp"

namespace gpuwhy::nvprof {
namespace {

uint32_t hash_of(std::string_view name) {
  uint32_t hash = 0;
  for (const char c : name) hash = (hash * 31) + static_cast<uint32_t>(c);
  return hash;
}

}  // namespace

void Total::add(double value) {
  least = count == 0 ? value : std::min(least, value);
  most = std::max(most, value);
  sum += value;
  ++count;
}

Total& Tally::Group::operator[](uint64_t key) {
  const auto [entry, added] = index.try_emplace(key, totals.size());
  return added ? totals.emplace_back() : totals[entry->second];
}

// Equal times are common, since GPU clocks tick every 32 ns. nvprof lists them as a chained hash table would that
// starts with 64 buckets and doubles when it is three quarters full.
std::vector<Total> Tally::Group::longest_first() const {
  size_t buckets = 64;
  while (totals.size() > buckets / 4 * 3) buckets *= 2;
  std::vector<Total> ordered = totals;
  std::ranges::stable_sort(ordered, {},
                           [&](const Total& total) { return std::pair(-total.sum, total.hash % buckets); });
  return ordered;
}

void Tally::add(const Work& work) {
  const uint64_t transfer = work.kind == WorkKind::memset ? UINT8_MAX : static_cast<uint64_t>(work.copy);
  Total& total = work_[work.is_kernel() ? static_cast<uint64_t>(work.name) : (transfer + 1) << 32U];
  if (total.count == 0) {
    total = {.name = out_.name(work), .is_kernel = work.is_kernel(), .hash = hash_of(raw_name(out_.profile, work))};
  }
  total.add(static_cast<double>(work.end - work.start));
  total.from_device += work.kind == WorkKind::child_kernel ? 1 : 0;
}

void Tally::add(const ApiCall& call) {
  const bool of_driver = call.id.api == Api::driver;
  Total& total = calls_[static_cast<uint64_t>(call.name) << 32U | call.id.number];
  if (total.count == 0) total = {.name = out_.text(call.name), .hash = of_driver ? 0 : call.id.number};
  total.add(static_cast<double>(call.end - call.start));
}

}  // namespace gpuwhy::nvprof
