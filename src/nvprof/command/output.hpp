#pragma once

#include <map>
#include <set>
#include <string>

#include "base/os.hpp"
#include "nvprof/command/request.hpp"

namespace gpuwhy::cli {

/// Where nvprof's words and files go. A message about a process starts with "==PID==", and any other with "========".
class NvprofOutput {
 public:
  /// Throws `Error` where the log or the database could not be written, so that no run is wasted.
  explicit NvprofOutput(const NvprofRequest& request);

  /// The process whose log takes the messages that concern none, where each has a log.
  void set_main_process(int32_t pid) { main_process_ = pid; }

  void say(const std::string& sentence, std::optional<int32_t> pid = {});
  void say_error(const std::string& sentence, std::optional<int32_t> pid = {});

  /// Narrows a profile as the request asks, then prints it, writes its database, or both.
  void present(nvprof::Profile profile, std::optional<int32_t> pid);

  /// Whether any output was lost.
  bool failed() const { return failed_; }

 private:
  int log(std::optional<int32_t> pid);
  void write(std::string_view text, std::optional<int32_t> pid);
  void narrow(nvprof::Profile& profile) const;
  std::string export_profile(const nvprof::Profile& profile);

  const NvprofRequest& request_;
  int32_t main_process_;
  std::map<std::string, Fd> logs_;
  std::set<std::string> exported_;
  bool failed_ = false;
};

}  // namespace gpuwhy::cli
