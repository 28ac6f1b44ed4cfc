#pragma once

#include <deque>
#include <memory>

#include "import/log_clock.hpp"
#include "import/packed_samples.hpp"
#include "import/smi_fields.hpp"
#include "import/smi_gpus.hpp"

namespace gpuwhy::smi {

/// The rows of an nvidia-smi log of any kind, gathered into a recording.
class Log {
 public:
  /// One reading of one GPU. Throws `Error`, and then adds nothing.
  void add_row(const std::vector<Column>& columns, const logs::Cells& cells);

  /// A process that was on a GPU at the time of the last row with that index.
  void add_process(int32_t index, uint32_t pid, Reading memory_bytes);

  /// Notes that nvidia-smi ran anew before the next row, as a repeated header shows.
  void begin_run() { starts_run_.back() = true; }

  size_t size() const { return gpu_of_row_.size(); }

  /// Whether only their order tells which GPU the rows are of.
  bool is_round_robin() const;

  /// `gpus` is how many take turns, where the user has said. Throws `Error`.
  std::unique_ptr<EventSource> finish(std::optional<int> gpus);

 private:
  Recording& recording() { return samples_->recording(); }
  void read_cell(const Column& column, std::string_view cell, Sample& sample, Gpu& gpu);
  void drop_impossible(const std::vector<Column>& columns, const logs::Cells& cells, Sample& sample, Device& device);
  size_t count_round_robin_gpus(std::optional<int> given, const std::deque<Nanos>& times);
  void add_devices(size_t turns);
  void correct_times(std::deque<Nanos>& times);

  std::unique_ptr<PackedSamples> samples_ = std::make_unique<PackedSamples>();
  logs::StampReader stamp_reader_;
  logs::Stamps stamps_;
  Gpus gpus_;
  std::deque<uint16_t> gpu_of_row_;
  std::vector<bool> starts_run_{false};   ///< For each row, and the next.
  std::map<int32_t, size_t> latest_row_;  ///< By index.
  std::vector<ProcessSample> processes_;  ///< Until `finish`, the time is the row of its GPU.
  std::optional<size_t> count_;           ///< The machine's GPUs, from the field of that name.
  size_t impossible_ = 0;
  std::string first_impossible_;
};

}  // namespace gpuwhy::smi
