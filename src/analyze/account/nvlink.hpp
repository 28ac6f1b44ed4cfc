#pragma once

#include <map>

#include "analyze/diagnosis.hpp"

namespace gpuwhy {

/// Follows one GPU's NVLinks through their samples, which must come in order of time.
class NvLinkMeter {
 public:
  struct Link {
    NvLinkReport total;
    NvLinkSample latest;                     ///< With the last error count that was read.
    Reading tx_bytes_per_s, rx_bytes_per_s;  ///< Between the last two samples.
    Nanos measured_ns = 0;
  };

  /// Takes the rows of `device` from a recording, or from the next part of a growing one.
  void add(const Recording& recording, DeviceId device, Interval time = {-kForever, kForever});

  const std::map<uint32_t, Link>& links() const { return links_; }
  size_t active() const;

  /// Of the active links together, each way.
  Reading max_bytes_per_s() const;

  /// Over all links.
  Reading tx_bytes() const;
  Reading rx_bytes() const;

  /// From the first reading of a counter to the last.
  Interval measured() const { return measured_; }

  /// Never `bypassed`, which takes a trace to tell.
  NvLinkUse use(const Device& device) const;

  /// Empty where the use is unknown and there are no links to speak of.
  std::vector<Statement> answer(const Device& device) const;

 private:
  void add(const NvLinkSample& sample);

  std::map<uint32_t, Link> links_;
  Interval measured_;
  std::pair<Nanos, double> latest_rate_;  ///< Of the links that have been added for that time, in the busier direction.
  double peak_bytes_per_s_ = 0;
};

/// "GPU 1", "switch", "CPU", or a PCI address.
std::string peer_label(const Recording& recording, const NvLink& link);

}  // namespace gpuwhy
