// What `gpuwhy watch` prints: a screen, plain lines, and the answer on a followed process.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyze/finding.hpp"
#include "analyze/live.hpp"
#include "present/link_text.hpp"

namespace gpuwhy {

enum class ProcessOrder : uint8_t { memory, peak, utilization, gpu, user, pid };
constexpr std::string_view kProcessOrders[] = {"memory", "peak", "utilization", "gpu", "user", "pid"};

/// What the user has chosen to see.
struct WatchChoices {
  ProcessOrder order = ProcessOrder::memory;
  std::string user;                  ///< Empty for all.
  std::optional<uint32_t> followed;  ///< With a PID, only the named processes are shown, as they are its tree.
  size_t gpu = 0;                    ///< Whose details are shown.
  size_t row = 0;           ///< The chosen process, or the first that is shown of the links or of a verdict's lines.
  uint32_t chosen_pid = 0;  ///< Of that process, as it was last drawn; 0 where there is none to capture.
  bool links = false;
};

/// The processes that the choices leave, in their order, with those that have ended last.
std::vector<const LiveProcess*> chosen_processes(const LiveMachine& machine, const WatchChoices& choices);

/// "heat, power cap", or nothing.
std::string throttle_words(const LiveGpu& gpu);

std::string figure(Reading value, std::string_view unit);  ///< "55°C", or "n/a"
std::string bytes_figure(Reading bytes);

/// A line for each GPU and each process, all starting with `stamp`.
std::string watch_lines(const LiveMachine& machine, const WatchChoices& choices, const std::string& stamp);

struct FollowedJob {
  std::string unlisted;  ///< Why the driver lists none of its processes, if so.
  Table idle_lines;      ///< With a heading, or empty.
  Nanos peak_period = 0;
  std::vector<Finding> findings;
};

std::string followed_summary(const LiveMachine& machine, const WatchChoices& choices, const FollowedJob& job,
                             TextStyle style);

struct WatchScreen {
  TextStyle style;
  size_t height = 0;
  std::string clock;
  Nanos interval = 0;
  std::vector<std::string> alerts;
  Table idle_lines;
  std::optional<std::string> verdict;  ///< Of a capture. It takes the place of all but the title.
};

/// `screen.height` lines, or more where even the least does not fit. It moves `choices` back where they point past the
/// end of a list.
std::string watch_screen(const LiveMachine& machine, WatchChoices& choices, const WatchScreen& screen);

}  // namespace gpuwhy
