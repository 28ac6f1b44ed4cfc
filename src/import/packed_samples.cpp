#include "import/packed_samples.hpp"

#include <fmt/core.h>

#include <utility>

#include "base/error.hpp"
#include "base/units.hpp"
#include "format/chunk.hpp"
#include "format/columns.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kBatchRows = 2048;

/// A stretch takes 2 MB, or has enough rows of each GPU to show its pace.
constexpr size_t kStretchRows = 4 * kBatchRows;
constexpr size_t kStretchRowsEach = 12;

/// 9 GB, unpacked.
constexpr size_t kMostRowsAtOnce = 40'000'000;

}  // namespace

void PackedSamples::add(const Sample& sample) {
  unpacked_.push_back(sample);
  if (unpacked_.size() == kBatchRows) pack();
}

void PackedSamples::pack() {
  if (unpacked_.empty()) return;
  Batch batch{.first = batches_.size() * kBatchRows, .rows = unpacked_.size()};
  format::append_chunk(batch.chunk, {}, format::encode<Sample>(unpacked_));
  batch.chunk.shrink_to_fit();
  batches_.push_back(std::move(batch));
  unpacked_.clear();
}

void PackedSamples::finish(std::deque<Nanos> times, std::deque<uint16_t> devices,
                           std::vector<ProcessSample> processes) {
  pack();
  times_ = std::move(times);
  devices_ = std::move(devices);
  processes_ = std::move(processes);
  std::ranges::stable_sort(processes_, {}, &ProcessSample::time);

  std::vector<Nanos> starts;
  for (Batch& batch : batches_) {
    const auto first = times_.begin() + static_cast<ptrdiff_t>(batch.first);
    const auto [start, end] = std::minmax_element(first, first + static_cast<ptrdiff_t>(batch.rows));
    batch.time = {*start, *end};
    extent_ = {std::min(extent_.start, *start), std::max(extent_.end, *end)};
    starts.push_back(*start);
  }
  origin_ = extent_.start;
  std::ranges::sort(starts);
  const size_t every = std::max(kStretchRows, kStretchRowsEach * recording_.devices.size()) / kBatchRows;
  for (size_t i = every; i < starts.size(); i += every) {
    if (starts[i] > (divisions_.empty() ? origin_ : divisions_.back())) divisions_.push_back(starts[i]);
  }
}

void PackedSamples::add_events(Interval time) {
  const auto touches = [&](const Batch& batch) { return batch.time.start < time.end && batch.time.end >= time.start; };
  size_t most = 0;
  for (const Batch& batch : batches_) most += touches(batch) ? batch.rows : 0;
  if (most > kMostRowsAtOnce) {
    throw Error(
        fmt::format("that is {} rows of a log, and at most {} are held at once. Choose a part with --from and --last",
                    format_count(most), format_count(kMostRowsAtOnce)));
  }
  recording_.samples.reserve(recording_.samples.size() + most);
  for (const Batch& batch : batches_) {
    if (!touches(batch)) continue;
    format::ChunkScanner scanner(batch.chunk);
    scanner.next();
    unpacked_.clear();
    format::decode(scanner.payload(), batch.rows, unpacked_);
    for (size_t i = 0; i < batch.rows; ++i) {
      unpacked_[i].time = times_[batch.first + i];
      unpacked_[i].device = recording_.devices.id_at(devices_[batch.first + i]);
      if (time.contains(unpacked_[i].time)) recording_.samples.push_back(unpacked_[i]);
    }
  }
  const auto from = [&](Nanos start) { return std::ranges::lower_bound(processes_, start, {}, &ProcessSample::time); };
  recording_.process_samples.insert(recording_.process_samples.end(), from(time.start), from(time.end));
  recording_.sort();
}

}  // namespace gpuwhy
