// What a timeline viewer is to show, whatever its file format.
#pragma once

#include <variant>

#include "analyze/diagnosis.hpp"

namespace gpuwhy {

struct Track {
  uint32_t id = 0;     ///< From 1, in the order in which tracks should be shown.
  uint32_t group = 0;  ///< The id of the GPU or process that it belongs to; 0 for those themselves.
  std::string name;
  bool counter = false;
};

struct Argument {
  std::string_view name;
  std::variant<int64_t, std::string> value;
};

struct Slice {
  std::string_view category;
  std::string name;  ///< Valid UTF-8, as every text is.
  std::vector<Argument> arguments;
  uint64_t launches = 0;     ///< The id of an arrow that starts here, or 0.
  uint64_t launched_by = 0;  ///< That of one that ends here.
};

class TrackWriter {
 public:
  virtual ~TrackWriter() = default;

  /// Comes before anything on the track.
  virtual void declare(const Track& track) = 0;

  /// Slices of one track come in order of their start, and nest.
  virtual void slice(const Track& track, Interval time, const Slice& slice) = 0;
  virtual void value(const Track& track, Nanos time, double value) = 0;
};

void write_tracks(const Recording& recording, const Diagnosis& diagnosis, TrackWriter& writer);

}  // namespace gpuwhy
