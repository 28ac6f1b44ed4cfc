#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/event_source.hpp"

namespace gpuwhy {

/// Is told, now and then, what share of a file has been read: 0 to 1.
using Progress = std::function<void(double)>;

/// What a file may be unable to say of itself.
struct LoadOptions {
  std::vector<std::string> columns;  ///< Of an nvidia-smi log with no header, as `--query-gpu` names them.
  std::optional<int> gpus;           ///< How many GPUs take turns in a log with no column that tells them apart.
  Progress progress;
};

/// Reads any file that gpuwhy knows, gzipped or not and recognised by its content, into a sorted recording.
/// Throws `Error`.
Recording load(const std::string& path, const LoadOptions& options = {});

/// The same, but a log of any length is left packed, to be taken a stretch at a time.
using Opened = std::variant<Recording, std::unique_ptr<EventSource>>;
Opened open_file(const std::string& path, const LoadOptions& options = {});

/// All of it, sorted.
Recording whole(Opened opened);

/// Whether a file of this name is taken from a folder, which holds a job's logs and checkpoints too.
bool has_known_extension(std::string_view name);
std::string known_extensions();  ///< ".gpuwhy, .json, .sqlite or .nvvp"

}  // namespace gpuwhy
