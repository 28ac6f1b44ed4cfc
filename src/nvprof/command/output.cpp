#include "nvprof/command/output.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "base/files.hpp"
#include "base/text.hpp"
#include "nvprof/output/database.hpp"
#include "present/csv_cell.hpp"

namespace gpuwhy::cli {
namespace {

namespace fs = std::filesystem;

std::string prefix(std::optional<int32_t> pid) { return pid ? fmt::format("=={}== ", *pid) : "======== "; }

Error already_exists(const std::string& path) {
  return Error{"output file already exists: " + path + ". Name another, or overwrite it with -f."};
}

void check_writable(const std::string& path, bool overwrite) {
  const bool exists = access(path.c_str(), F_OK) == 0;
  if (exists && !overwrite) throw already_exists(path);
  if (exists && fs::is_directory(path)) throw system_error("cannot write " + path, EISDIR);
  if (access(exists ? path.c_str() : fs::absolute(path).parent_path().c_str(), W_OK) != 0) {
    throw system_error("cannot write " + path);
  }
  if (exists && fs::is_regular_file(path)) claim_or_throw(open_for_writing(path), path);
}

/// The calls that are in the database, but that nvprof itself will not list.
std::set<std::string_view> newer_calls(const nvprof::Profile& profile) {
  std::set<std::string_view> names;
  for (const nvprof::ApiCall& call : profile.calls) {
    if (call.id.number == 0) names.insert(profile.text(call.name));
  }
  return names;
}

}  // namespace

NvprofOutput::NvprofOutput(const NvprofRequest& request) : request_(request), main_process_(getpid()) {
  if (const auto& pattern = request.export_pattern) {
    check_writable(expand_pattern(*pattern, main_process_), request.overwrite || names_each_process(*pattern));
  }
  const std::string& pattern = request.log_pattern;
  if (pattern == "%1" || pattern == "%2") return;
  const std::string path = expand_pattern(pattern, main_process_);
  std::error_code absent;
  if (request.import_path && fs::equivalent(path, *request.import_path, absent)) {
    throw Error("--log-file would overwrite the profile " + path);
  }
  check_writable(path, true);
  if (!names_each_process(pattern)) log({});
}

int NvprofOutput::log(std::optional<int32_t> pid) {
  if (request_.log_pattern == "%1") return STDOUT_FILENO;
  if (request_.log_pattern == "%2") return STDERR_FILENO;
  const std::string path = expand_pattern(request_.log_pattern, pid.value_or(main_process_));
  const auto [entry, added] = logs_.try_emplace(path);
  if (added) entry->second = Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  return entry->second.get();
}

void NvprofOutput::write(std::string_view text, std::optional<int32_t> pid) {
  const int fd = log(pid);
  if (fd >= 0 && write_all(fd, text)) return;
  if (errno == EPIPE) return;  // As after `| head`.
  if (!std::exchange(failed_, true)) {
    write_all(STDERR_FILENO, prefix({}) + "Error: cannot write the log, so it goes on here: " + errno_text() + "\n");
  }
  write_all(STDERR_FILENO, text);
}

void NvprofOutput::say(const std::string& sentence, std::optional<int32_t> pid) {
  if (!request_.quiet)
    write(prefix(pid) + (request_.print.csv ? csv_remark(sentence) : printable(sentence)) + "\n", pid);
}

void NvprofOutput::say_error(const std::string& sentence, std::optional<int32_t> pid) {
  write(prefix(pid) + "Error: " + printable(sentence) + "\n", pid);
}

void NvprofOutput::narrow(nvprof::Profile& profile) const {
  if (request_.devices) nvprof::keep_devices(profile, *request_.devices);
  if (request_.import_path) return;  // The other options say what to collect.
  nvprof::keep_profiled(profile, request_.from_start);
  if (!request_.work) profile.work.clear();
  if (!request_.paging) profile.paging.clear();
  std::erase_if(profile.calls, [&](const nvprof::ApiCall& call) {
    return !(call.id.api == nvprof::Api::driver ? request_.driver_calls : request_.runtime_calls);
  });
}

std::string NvprofOutput::export_profile(const nvprof::Profile& profile) {
  const std::string path = expand_pattern(*request_.export_pattern, profile.pid);
  // A process that used CUDA both before and after an exec has two profiles.
  const bool overwrite = exported_.insert(path).second && request_.overwrite;
  if (!Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (overwrite ? O_TRUNC : O_EXCL), 0666))) {
    throw errno == EEXIST ? already_exists(path) : system_error("cannot write " + path);
  }
  nvprof::write_database(profile, path);
  return fs::absolute(path).lexically_normal();
}

void NvprofOutput::present(nvprof::Profile profile, std::optional<int32_t> pid) {
  narrow(profile);
  nvprof::PrintOptions options = request_.print;
  bool prints = request_.prints();
  std::string exported;
  try {
    if (request_.export_pattern) exported = export_profile(profile);
  } catch (const Error& error) {
    say_error(error.what(), pid);
    failed_ = true;
    if (!std::exchange(prints, true)) options.gpu_summary = options.api_summary = true;  // Better than nothing.
  }
  if (request_.quiet) return;

  nvprof::Printer out(profile, options, prefix(pid), [&](std::string_view text) { write(text, pid); });
  if (prints && pid) out.message("Profiling application: " + printable(profile.text(profile.command)));
  prints ? nvprof::print_profile(out) : nvprof::print_warnings(out);
  if (!exported.empty()) {
    if (const auto names = newer_calls(profile); !names.empty()) {
      out.warning(fmt::format("These calls are newer than NVIDIA's nvprof, which will not list them: {}",
                              fmt::join(names, ", ")));
    }
    out.message("Generated result file: " + printable(exported));
  }
  out.flush();
}

}  // namespace gpuwhy::cli
