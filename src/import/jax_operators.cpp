#include "import/jax_operators.hpp"

#include <set>

#include "base/text.hpp"
#include "frameworks/jax.hpp"
#include "import/traces.hpp"
#include "model/launches.hpp"

namespace gpuwhy::jax {
namespace {

/// Nothing for what a training program does outside the function that it differentiates, unless a scope tells.
std::optional<Pass> pass_of(std::string_view path, bool trains) {
  if (const Pass pass = jax_names::pass_of(path); pass != Pass::forward || contains(path, "jvp(") || !trains)
    return pass;
  return jax_names::has_optimizer_scope(path) ? std::optional(Pass::optimizer) : std::nullopt;
}

}  // namespace

uint32_t Instructions::number_of(const chrome::XlaInstruction& instruction) {
  if (instruction.name.empty()) return kNone;
  if (instruction.name.starts_with("command_buffer")) return kGraph;
  std::string path(instruction.path.starts_with(instruction.prefix) ? "" : instruction.prefix);
  path.append("/").append(instruction.path);
  const Instruction key{texts_.intern(instruction.program), texts_.intern(instruction.name), texts_.intern(path)};
  return numbers_.try_emplace(key, numbers_.size()).first->second;
}

bool Instructions::label(Recording& recording, Interner& interner, const std::vector<uint32_t>& numbers) const {
  // The few kernels between the graphs would pass for the whole program.
  double in_graphs = 0;
  double named = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i] != kNone)
      (numbers[i] == kGraph ? in_graphs : named) += static_cast<double>(recording.operations[i].duration());
  }
  if (in_graphs > named) return false;

  std::set<StringId> training;
  for (const auto& [instruction, number] : numbers_) {
    if (pass_of(texts_[instruction.path], false) != Pass::forward) training.insert(instruction.program);
  }
  std::vector<OperatorId> operators(numbers_.size());
  for (const auto& [instruction, number] : numbers_) {
    const auto pass = pass_of(texts_[instruction.path], training.contains(instruction.program));
    if (!pass) continue;
    std::vector<std::string_view> words = jax_names::words_of(texts_[instruction.path]);
    Operator op{.pass = *pass};
    if (!words.empty() && (!contains(texts_[instruction.name], "fusion") || jax_names::is_primitive(words.back()))) {
      op.name = recording.strings.intern(words.back());
      words.pop_back();
    }
    op.module = recording.strings.intern(jax_names::module_of(words).path);
    operators[number] = interner.op(op);
  }
  const CallIndex calls(recording);
  uint64_t run = 0;
  size_t first = 0;  // Of that run.
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i] >= kGraph || operators[numbers[i]] == OperatorId::none || !is_labelled(i, numbers.size())) continue;
    const Operation& operation = recording.operations[i];
    // An instruction launches its kernels one after the other, so its first one opens its next run.
    if (run == 0 || numbers[first] != numbers[i] || numbers[i - 1] != numbers[i] ||
        recording.operations[first].name == operation.name) {
      first = i;
      ++run;
    }
    const Index call = calls.launch_of(operation);
    const Nanos launched = call != kNoIndex ? recording.calls[call].start : operation.start;
    recording.labels.push_back(label_of(operation, launched, run, operators[numbers[i]]));
  }
  return true;
}

}  // namespace gpuwhy::jax
