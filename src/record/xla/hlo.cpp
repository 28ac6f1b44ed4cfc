// A module has tables of source locations, and then computations, each with one instruction to a line:
//
//   %fusion.3 = bf16[8,512]{1,0} fusion(%a, %b), kind=kLoop, calls=%fused.3, metadata={op_name="jit(f)/Dense_0/add"}
#include "record/xla/hlo.hpp"

#include <fmt/format.h>

#include <map>
#include <utility>

#include "base/text.hpp"
#include "frameworks/jax.hpp"
#include "model/operands.hpp"

namespace gpuwhy::xla {
namespace {

constexpr size_t kDeepestCall = 16;
constexpr size_t kDeepestFrame = 128;
constexpr size_t kMostInstructions = 100'000;

/// What follows `key`, up to any of `ends`.
std::string_view value_after(std::string_view text, std::string_view key, std::string_view ends) {
  const size_t at = text.find(key);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + key.size());
  return text.substr(0, text.find_first_of(ends));
}

size_t number_after(std::string_view text, std::string_view key) {
  return parse_integer<size_t>(value_after(text, key, " ,}")).value_or(0);
}

struct Line {
  std::string_view name, type, opcode, arguments, attributes;
};

/// A tuple's type is in parentheses, which nest, and a layout can have parentheses too.
std::optional<Line> line_of(std::string_view text) {
  const size_t equals = text.find(" = ");
  if (equals == std::string_view::npos) return std::nullopt;
  Line line{.name = text.substr(0, equals)};
  line.name.remove_prefix(line.name.find_last_of(" %") + 1);
  text.remove_prefix(equals + 3);
  size_t end = 0;
  for (int depth = 0; end < text.size() && (depth > 0 || text[end] != ' '); ++end)
    depth += text[end] == '(' ? 1 : text[end] == ')' ? -1 : 0;
  const size_t open = text.find('(', end);
  const size_t close = text.find(')', open);
  if (close == std::string_view::npos) return std::nullopt;
  return Line{line.name, text.substr(0, end), trim(text.substr(end, open - end)),
              text.substr(open + 1, close - open - 1), text.substr(close)};
}

std::vector<Operand> tensors_in(std::string_view type) {
  std::vector<Operand> tensors;
  for (size_t open = 0; (open = type.find('[', open + 1)) != std::string_view::npos;) {
    std::string_view element = type.substr(0, open);
    element.remove_prefix(element.find_last_of("( /") + 1);
    std::string name(element == "pred" ? "bool" : element.starts_with("f8") ? "f8" : element);
    if (name != "u8" && starts_with_any(name, {"s", "u"})) name[0] = 'i';
    for (Operand& tensor : parse_operands((width_of(name) > 0 ? name : "x") + "[" +
                                          std::string(value_after(type.substr(open), "[", "]")) + "]"))
      tensors.push_back(std::move(tensor));
  }
  return tensors;
}

std::string text_of(const std::vector<Operand>& tensors) {
  std::vector<std::string> words;
  words.reserve(tensors.size());
  for (const Operand& each : tensors) words.push_back(word_for(each));
  return fmt::to_string(fmt::join(words, " "));
}

std::string kernel_name(std::string_view instruction) {
  std::string name(instruction);
  std::ranges::replace_if(name, [](char letter) { return letter == '.' || letter == '-'; }, '_');
  return name;
}

void place(Instruction& instruction, std::string_view path) {
  std::vector<std::string_view> scopes = jax_names::words_of(path);
  if (!scopes.empty()) scopes.pop_back();
  jax_names::Module module = jax_names::module_of(scopes);
  instruction.module = std::move(module.path);
  instruction.module_type = std::move(module.type);
  const bool updates = std::ranges::any_of(instruction.stack, jax_names::is_optimizer_source, &PythonFrame::file);
  instruction.pass = updates ? Pass::optimizer : jax_names::pass_of(path);
}

class HloReader {
 public:
  explicit HloReader(std::string_view text) {
    Computation* computation = nullptr;
    std::vector<std::string_view>* table = nullptr;
    for (const std::string_view line : split(text, "\n")) {
      if (line.starts_with(' ')) {
        if (const auto read = computation != nullptr ? line_of(line) : std::nullopt) {
          computation->lines.push_back(*read);
          computation->types[read->name] = read->type;
        }
      } else if (line.ends_with('{')) {
        computation = &computations_[value_after(line, "%", " ")];
        if (line.starts_with("ENTRY")) entry_ = computation;
      } else if (table != nullptr && line.front() >= '1' && line.front() <= '9') {
        table->push_back(line);
      } else {
        table = &tables_[line];
      }
    }
  }

  std::vector<Instruction> schedule() {
    if (entry_ != nullptr) flatten(*entry_, 0);
    return std::move(schedule_);
  }

 private:
  struct Computation {
    std::vector<Line> lines;
    std::map<std::string_view, std::string_view> types;
    bool is_listed = false;
  };

  static std::vector<Operand> arguments_of(const Computation& computation, const Line& line) {
    std::vector<Operand> arguments;
    for (const std::string_view word : split(line.arguments, ", ")) {
      if (!contains(word, "%")) continue;
      const auto type = computation.types.find(word.substr(word.find('%') + 1));
      const auto tensors = type != computation.types.end() ? tensors_in(type->second) : std::vector<Operand>();
      arguments.push_back(tensors.size() == 1 ? tensors[0] : Operand{});
    }
    return arguments;
  }

  void flatten(Computation& computation, size_t depth) {
    if (depth == kDeepestCall || std::exchange(computation.is_listed, true)) return;
    for (const Line& line : computation.lines) {
      if (schedule_.size() == kMostInstructions) return;
      if (line.opcode == "fusion" || line.opcode == "custom-call" || line.opcode == "sort") {
        schedule_.push_back(describe(computation, line));
      } else if (line.opcode == "while" || line.opcode == "call" || line.opcode == "conditional") {
        for (const std::string_view word :
             split(line.attributes.substr(0, line.attributes.find("metadata=")), "=, {}")) {
          const auto called = word.starts_with('%') ? computations_.find(word.substr(1)) : computations_.end();
          if (called != computations_.end()) flatten(called->second, depth + 1);
        }
      }
    }
  }

  /// As a batch of matrices times another. False where the dimensions do not fit.
  static bool as_product(const std::vector<Operand>& factors, const Operand& result, std::string_view contracting,
                         std::string_view batch, Instruction& instruction) {
    const auto size_along = [&](std::string_view axes) {
      double product = 1;
      for (const std::string_view axis : split(axes, ",\""))
        product *= static_cast<double>(factors[0].size(parse_integer<int8_t>(axis).value_or(INT8_MAX)));
      return product;
    };
    if (factors.size() < 2 || factors[0].elements() * factors[1].elements() == 0 || result.elements() > 1e15)
      return false;
    const double depth = size_along(contracting);
    const double count = size_along(batch);
    const auto matrix = [&](const Operand& like, double rows, double columns) {
      return count > 1 ? fmt::format("{}[{:.0f},{:.0f},{:.0f}]", like.type, count, rows, columns)
                       : fmt::format("{}[{:.0f},{:.0f}]", like.type, rows, columns);
    };
    const double rows = factors[0].elements() / count / depth;
    const double columns = factors[1].elements() / count / depth;
    if (count * rows * columns != result.elements()) return false;
    instruction.name = "xla::dot";
    instruction.inputs = matrix(factors[0], rows, depth) + " " + matrix(factors[1], depth, columns);
    instruction.outputs = matrix(result, rows, columns);
    return true;
  }

  /// Whichever of the three it computes: the input, the weights with their output channels first, and the output.
  static void as_convolution(std::vector<Operand> tensors, const Operand& result, const Line& line,
                             Instruction& instruction) {
    if (tensors.size() < 2) return;
    const size_t computed = contains(line.attributes, "BackwardInput")    ? 0
                            : contains(line.attributes, "BackwardFilter") ? 1
                                                                          : 2;
    tensors.resize(2);
    if (computed == 0) std::swap(tensors[0], tensors[1]);
    tensors.insert(tensors.begin() + static_cast<ptrdiff_t>(computed), result);
    const size_t channels = value_after(value_after(line.attributes, "dim_labels=", ", "), "_", "-").find('o');
    if (channels >= tensors[1].sizes.size()) return;
    std::swap(tensors[1].sizes[0], tensors[1].sizes[channels]);
    instruction.name = "xla::convolution";
    instruction.inputs = text_of({tensors[0], tensors[1]});
    instruction.outputs = text_of({tensors[2]});
  }

  void look_inside(const Computation& fused, Instruction& instruction) const {
    std::set<std::string_view> opcodes;
    for (const Line& line : fused.lines) {
      opcodes.insert(line.opcode);
      const auto results =
          line.opcode == "dot" || line.opcode == "convolution" ? tensors_in(line.type) : std::vector<Operand>();
      if (results.empty()) continue;
      instruction.outputs.clear();
      if (line.opcode == "convolution") return as_convolution(arguments_of(fused, line), results[0], line, instruction);
      as_product(arguments_of(fused, line), results[0], value_after(line.attributes, "lhs_contracting_dims={", "}"),
                 value_after(line.attributes, "lhs_batch_dims={", "}"), instruction);
      return;
    }
    if (opcodes.contains("exponential") && opcodes.contains("reduce") && !opcodes.contains("log"))
      instruction.name = "xla::softmax";
    // These touch only a part of an operand.
    for (const std::string_view partial : {"dynamic-slice", "dynamic-update-slice", "gather", "scatter"}) {
      if (opcodes.contains(partial)) instruction.outputs.clear();
    }
  }

  Instruction describe(const Computation& computation, const Line& line) const {
    const std::string_view scopes = value_after(line.attributes, "op_name=\"", "\"");
    const std::string_view target = value_after(line.attributes, "custom_call_target=\"", "\"");
    const std::vector<Operand> arguments = arguments_of(computation, line);
    const std::vector<Operand> results = tensors_in(line.type);
    Instruction instruction{.name = line.opcode == "fusion" && !scopes.empty()
                                        ? fmt::format("xla::fusion({})", base_name(scopes))
                                        : fmt::format("xla::{}", target.empty() ? line.opcode : target),
                            .inputs = text_of(arguments),
                            .stack = stack_of(line.attributes)};
    if (line.opcode != "custom-call") {
      instruction.kernel = kernel_name(line.name);
      instruction.shared = kernel_name(value_after(line.attributes, "deduplicated_name=\"", "\""));
    }
    if (const auto fused = computations_.find(value_after(line.attributes, "calls=%", ", "));
        fused != computations_.end()) {
      instruction.outputs = text_of(results);
      look_inside(fused->second, instruction);
    } else if (target.starts_with("__cublas$") && !results.empty()) {
      as_product(arguments, results[0], value_after(line.attributes, "\"lhs_contracting_dimensions\":[", "]"),
                 value_after(line.attributes, "\"lhs_batch_dimensions\":[", "]"), instruction);
    } else if (target.starts_with("__cudnn$conv") && !results.empty()) {
      as_convolution(arguments, results[0], line, instruction);
    }
    place(instruction, scopes);
    return instruction;
  }

  std::string_view row(std::string_view table, size_t number) const {
    const auto found = tables_.find(table);
    return found != tables_.end() && number - 1 < found->second.size() ? found->second[number - 1] : "";
  }

  // Older releases give one line in the instruction itself. The first frame has no parent, which shows how "none" is
  // printed.
  std::vector<PythonFrame> stack_of(std::string_view attributes) const {
    if (const std::string_view file = value_after(attributes, "source_file=\"", "\""); !file.empty())
      return {{std::string(file), "", static_cast<uint32_t>(number_after(attributes, "source_line="))}};
    std::vector<PythonFrame> stack;
    const size_t none = number_after(row("StackFrames", 1), "parent_frame_id=");
    for (size_t id = number_after(attributes, "stack_frame_id=");
         !row("StackFrames", id).empty() && stack.size() < kDeepestFrame;
         id = number_after(row("StackFrames", id), "parent_frame_id=") - none) {
      const std::string_view location = row("FileLocations", number_after(row("StackFrames", id), "file_location_id="));
      const std::string_view function =
          value_after(row("FunctionNames", number_after(location, "function_name_id=")), "\"", "\"");
      stack.push_back({std::string(value_after(row("FileNames", number_after(location, "file_name_id=")), "\"", "\"")),
                       std::string(function.substr(function.rfind('.') + 1)),
                       static_cast<uint32_t>(number_after(location, " line="))});
    }
    return stack;
  }

  std::map<std::string_view, std::vector<std::string_view>> tables_;
  std::map<std::string_view, Computation> computations_;
  Computation* entry_ = nullptr;
  std::vector<Instruction> schedule_;
};

}  // namespace

std::vector<Instruction> schedule_of(std::string_view text) { return HloReader(text).schedule(); }

}  // namespace gpuwhy::xla
