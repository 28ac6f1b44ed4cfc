#include "nvprof/output/printer.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "present/csv_cell.hpp"

namespace gpuwhy::nvprof {
namespace {

constexpr size_t kFlushBytes = 64U << 10U;

/// As `printable`, but with its lines and tabs left as nvprof leaves them.
std::string harmless(std::string_view text) {
  std::string result;
  for (size_t end = 0; (end = text.find_first_of("\n\t")) != std::string_view::npos; text.remove_prefix(end + 1)) {
    result += printable(text.substr(0, end)) + text[end];
  }
  return result + printable(text);
}

}  // namespace

std::string_view raw_name(const Profile& profile, const Work& work) {
  constexpr std::string_view kCopies[] = {"[CUDA memcpy Unknown]", "[CUDA memcpy HtoD]", "[CUDA memcpy DtoH]",
                                          "[CUDA memcpy HtoA]",    "[CUDA memcpy AtoH]", "[CUDA memcpy AtoA]",
                                          "[CUDA memcpy AtoD]",    "[CUDA memcpy DtoA]", "[CUDA memcpy DtoD]",
                                          "[CUDA memcpy HtoH]",    "[CUDA memcpy PtoP]"};
  if (work.is_kernel()) return profile.text(work.name);
  if (work.kind == WorkKind::memset) return "[CUDA memset]";
  return kCopies[work.copy <= CopyKind::peer ? static_cast<size_t>(work.copy) : 0];
}

void Printer::line(std::string_view text) {
  pending_.append(text).push_back('\n');
  if (pending_.size() >= kFlushBytes) flush();
}

void Printer::message(std::string_view text) { line(prefix_ + (options.csv ? csv_remark(text) : std::string(text))); }

void Printer::flush() {
  sink_(pending_);
  pending_.clear();
}

const std::string& Printer::text(StringId id) {
  const auto [entry, added] = texts_.try_emplace(id);
  if (added) entry->second = harmless(profile.text(id));
  return entry->second;
}

const std::string& Printer::symbol(StringId id) {
  constexpr size_t kLongestDemangled = 4095;
  if (!options.demangle) return text(id);
  const auto [entry, added] = symbols_.try_emplace(id);
  if (added) entry->second = demangle(text(id)).substr(0, kLongestDemangled);
  return entry->second;
}

std::string_view Printer::name(const Work& work) {
  return work.is_kernel() ? std::string_view(symbol(work.name)) : raw_name(profile, work);
}

std::string Printer::device(uint32_t ordinal) {
  const auto found = profile.devices.find(ordinal);
  if (found == profile.devices.end() || found->second.name == StringId::none) return std::to_string(ordinal);
  return fmt::format("{} ({})", text(found->second.name), ordinal);
}

void print_warnings(Printer& out) {
  const Rejected& rejected = out.profile.rejected;
  if (rejected.for_buffer_space > 0) {
    out.warning(
        fmt::format("{} records have invalid timestamps due to insufficient device buffer space. You can configure "
                    "the buffer space using the option --device-buffer-size.",
                    rejected.for_buffer_space));
  }
  if (rejected.for_semaphores > 0) {
    out.warning(
        fmt::format("{} records have invalid timestamps due to insufficient semaphore pool size. You can configure "
                    "the pool size using the option --profiling-semaphore-pool-size.",
                    rejected.for_semaphores));
  }
  const auto instant =
      std::ranges::count_if(out.profile.calls, [](const auto& call) { return call.start == call.end; });
  if (instant > 0) {
    out.warning(fmt::format("{} API trace records have same start and end timestamps.", instant));
    out.line(
        "This can happen because of short execution duration of CUDA APIs and low timer resolution on the underlying "
        "operating system.");
  }
  if (rejected.others > 0) {
    out.warning(fmt::format("Found {} invalid records in the result.", rejected.others));
    out.warning("This can happen if device ran out of memory or if a device kernel was stopped due to an assertion.");
  }
  for (const std::string& warning : out.profile.warnings) out.warning(printable(warning));
}

void print_profile(Printer& out) {
  print_warnings(out);
  out.message("Profiling result:");
  if (out.options.gpu_trace || out.options.api_trace) {
    print_trace(out);
  } else {
    print_summary(out);
  }
  out.flush();
}

}  // namespace gpuwhy::nvprof
