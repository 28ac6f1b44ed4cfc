#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "nvprof/import/profile.hpp"

namespace gpuwhy::nvprof {

/// The first four are fixed, in ascending order. `column` is one unit for each column, `automatic` one for each value.
enum class TimeUnit : uint8_t { ns, us, ms, s, column, automatic };

/// What to print. There are summaries or traces, never both.
struct PrintOptions {
  bool gpu_summary = false;
  bool api_summary = false;
  bool per_gpu = false;
  bool gpu_trace = false;
  bool api_trace = false;
  bool csv = false;
  bool demangle = true;
  TimeUnit unit = TimeUnit::automatic;
};

/// Where nvprof cuts a call with its kernel, and the key of a range.
constexpr size_t kShortName = 255;

using Sink = std::function<void(std::string_view)>;

/// The output for one profile, and the names that its tables show.
class Printer {
 public:
  /// `prefix` starts each message: "==PID== " or "======== ".
  Printer(const Profile& shown, const PrintOptions& chosen, std::string prefix, Sink sink)
      : profile(shown), options(chosen), prefix_(std::move(prefix)), sink_(std::move(sink)) {}

  void line(std::string_view text = {});
  void message(std::string_view text);
  void warning(std::string_view text) { message("Warning: " + std::string(text)); }
  void flush();

  /// A string of the profile's, made safe for a terminal.
  const std::string& text(StringId id);
  std::string_view text_or_unnamed(StringId id) {
    return id == StringId::none ? "<unnamed>" : std::string_view(text(id));
  }

  /// Demangled where that is asked for.
  const std::string& symbol(StringId id);

  /// A kernel's name, or such as "[CUDA memcpy HtoD]".
  std::string_view name(const Work& work);

  /// "Tesla V100 (0)"
  std::string device(uint32_t ordinal);

  const Profile& profile;
  const PrintOptions& options;

 private:
  std::string prefix_;
  Sink sink_;
  std::string pending_;
  std::unordered_map<StringId, std::string> texts_;
  std::unordered_map<StringId, std::string> symbols_;
};

/// A kernel's symbol, or such as "[CUDA memcpy HtoD]".
std::string_view raw_name(const Profile& profile, const Work& work);

/// What nvprof prints under "Profiling result", after its warnings.
void print_profile(Printer& out);

void print_warnings(Printer& out);
void print_summary(Printer& out);
void print_trace(Printer& out);

/// The summary of unified memory, for one device or all. Nothing where there is none.
void print_paging(Printer& out, std::optional<uint32_t> device = {});

/// The devices that an event of unified memory concerns.
std::vector<uint32_t> devices_of(const Profile& profile, const Paging& event);

}  // namespace gpuwhy::nvprof
