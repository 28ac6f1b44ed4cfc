#pragma once

#include "analyze/account/idle_lines.hpp"
#include "present/watch_text.hpp"
#include "record/host_watcher.hpp"

namespace gpuwhy::cli {

/// Follows a running process and its descendants from outside, with their Python stacks where that is permitted.
class Follower {
 public:
  /// Throws `Error` where there is no such process.
  Follower(pid_t pid, Journal& journal, ProcessTree& tree);

  /// Takes the next part of the recording, with the journal held.
  void add(const Recording& recording);

  /// Acts on what `add` has seen. False once all the processes have ended.
  bool update();

  void stop() {
    host_.stop();
    native_.unwind_queued();
  }

  /// Why the driver lists none of the processes; empty where it lists any.
  std::string why_unlisted() const;

  /// What the samples of the last ten minutes or more say, with the journal closed.
  std::vector<Finding> findings();

  /// With a heading, or empty.
  Table idle_lines(size_t most_rows);

 private:
  pid_t pid_;
  Journal& journal_;
  ProcessTree& tree_;
  Sources sources_;
  NativeStacks native_{journal_, sources_};
  HostWatcher host_{tree_, {journal_, sources_, native_}};
  IdleLines idle_;
  std::shared_ptr<const StackReader> stacks_;
  size_t stacks_read_ = 0;
  Recording recent_;  ///< Only events and facts.
  bool any_opened_gpu_ = false;
  bool listed_ = false;
  bool any_alive_ = true;
};

}  // namespace gpuwhy::cli
