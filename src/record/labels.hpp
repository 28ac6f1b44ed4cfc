#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "record/journal.hpp"
#include "trace/wire.hpp"

namespace gpuwhy {

/// Joins one tracer's operations to its operators.
///
/// A launch names its run at once, but the run's operator is known only when it has ended, with its outputs. The
/// operation comes from CUPTI, mostly after both.
class Labeller {
 public:
  void add_module(Journal::Entry& entry, const wire::Module& message, std::string_view tail);
  void add_operator(Journal::Entry& entry, const wire::Operator& message, std::string_view tail, StackId stack);
  void add_launch(const wire::OperatorLaunch& message, uint64_t correlation);
  void end_run(Journal::Entry& entry, const wire::OperatorRun& message);
  void add_operation(Journal::Entry& entry, const Operation& operation);

  StringId path_of(uint32_t module) const { return modules_[module < modules_.size() ? module : 0].path; }

 private:
  struct Module {
    StringId path, type;
  };
  struct Launch {
    Nanos time;
    uint32_t run;
  };
  struct Run {
    OperatorId op{};
    std::vector<Label> waiting;
  };

  std::vector<Module> modules_{1};
  std::vector<OperatorId> operators_;
  std::unordered_map<uint64_t, Launch> launches_;
  std::unordered_map<uint32_t, Run> runs_;
};

}  // namespace gpuwhy
