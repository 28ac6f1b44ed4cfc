#pragma once

#include <deque>

#include "import/log_time.hpp"
#include "import/smi_fields.hpp"
#include "model/recording.hpp"

namespace gpuwhy::smi {

/// The rows of an nvidia-smi log of any kind, gathered into a recording.
class Log {
 public:
  /// One reading of one GPU. Throws `Error`, and then adds nothing.
  void add_row(const std::vector<Column>& columns, const std::vector<std::string_view>& cells);

  /// A process that was on a GPU at the time of the last row.
  void add_process(int32_t gpu, uint32_t pid, Reading memory_bytes);

  /// Notes that nvidia-smi ran anew before the next row, as a repeated header shows.
  void begin_run() { run_starts_.push_back(rows_.size()); }

  size_t size() const { return rows_.size(); }

  /// Whether only their order tells which GPU the rows are of.
  bool takes_turns() const;

  /// `gpus` is how many take turns, where the user has said. Throws `Error`.
  Recording finish(std::optional<int> gpus);

 private:
  struct Row {
    Sample sample;
    std::optional<logs::Stamp> stamp;
    uint32_t gpu = 0;  ///< In `gpus_`.
  };
  struct Gpu {
    Device device;
    StringId serial{};
  };

  void read_cell(const Column& column, std::string_view cell, Row& row, Gpu& gpu);
  uint32_t find_or_add(const Gpu& gpu);
  void set_times();
  size_t count_turns(std::optional<int> given);
  void add_devices(size_t turns);

  Recording recording_;
  std::vector<Row> rows_;
  std::vector<Gpu> gpus_;
  std::vector<size_t> run_starts_;
  std::vector<std::tuple<size_t, int32_t, ProcessSample>> processes_;  ///< With their row and their GPU's index.
  std::deque<std::string> joined_stamps_;
  std::optional<size_t> count_;  ///< The machine's GPUs, from the field of that name.
  bool timed_ = false;
};

}  // namespace gpuwhy::smi
