#include "trace/operators/operators.hpp"

#include <array>
#include <cstdlib>
#include <string>

#include "trace/call_sites.hpp"
#include "trace/exit.hpp"
#include "trace/hash.hpp"
#include "trace/memory/tensors.hpp"
#include "trace/outbox.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

/// A burst that has not ended by itself does so after this many operators, whether or not they launch.
constexpr uint64_t kMostCallsInBurst = 1'000'000;

/// Shapes that change with every batch bring new grids for ever. So bursts for those are this far apart, and then twice
/// as far each time.
constexpr int64_t kFirstQuiet = 500 * kMillisecond;
constexpr size_t kMostKernels = 100'000;

constexpr std::string_view kEvaluating = "autograd::engine::evaluate_function: ";

uint64_t key_of(Torch::Node node) { return mix(node.thread, node.number); }

}  // namespace

bool operators_are_wanted() {
  const char* setting = std::getenv("GPUWHY_OPERATORS");
  return setting == nullptr || std::string_view(setting) != "off";
}

/// A RecordFunction that has begun. Its name and then its inputs are copied into its thread's text.
struct Operators::Open {
  enum class Kind : uint8_t {
    op,
    scope,       ///< Of Python's or a compiler's, such as an autograd.Function. Its inputs tell nothing of its work.
    evaluation,  ///< Of one node of the backward pass, with its hooks and the summing of its gradients.
  };

  Torch::Record record;
  uint64_t first_node;
  Torch::Storage source;
  uint32_t run;  ///< 0 until it launches.
  uint16_t name, inputs, end;
  Kind kind;
  wire::Pass pass;
};

/// It has no destructor, since operators can run while a thread ends.
struct Operators::Thread {
  std::string_view name_of(const Open& entry) const { return {&text[entry.name], &text[entry.inputs]}; }
  Open* innermost() { return depth > 0 ? &open[depth - 1] : nullptr; }

  /// Of the first `count` that are open: the node of the backward pass, or else the outermost operator.
  std::string_view outer_name(size_t count, wire::Pass pass) const {
    std::string_view name;
    for (size_t i = count; i-- > 0;) {
      if (open[i].kind == Open::Kind::evaluation) return pass == wire::Pass::backward ? name_of(open[i]) : name;
      if (name.empty() || open[i].kind == Open::Kind::op) name = name_of(open[i]);
    }
    return name;
  }

  uint32_t switches;
  size_t depth;
  std::array<Open, 32> open;
  std::array<char, 3072> text;
  Origin origin;     ///< Of the last node that had one.
  bool makes_graph;  ///< The backward pass is itself differentiated, as with create_graph=True.
};

Operators::Thread& Operators::this_threads() {
  static thread_local Thread thread;
  const uint32_t switches = the<Operators>().switches_.load(std::memory_order_relaxed);
  if (std::exchange(thread.switches, switches) != switches) {
    thread.depth = 0;
    thread.origin = {};
  }
  return thread;
}

Torch::NoContext Operators::on_start(Torch::Record record) {
  if (!OwnCalls::active()) quietly([&] { the<Operators>().start(record); });
  return {};
}

void Operators::on_end(Torch::Record record, void*) {
  if (!OwnCalls::active()) quietly([&] { the<Operators>().end(record); });
}

// The backward pass runs with gradients off. What switches them on again inside it repeats the forward pass.
wire::Pass Operators::pass_here(const Open* parent) const {
  if (!torch_->is_in_backward()) return wire::Pass::forward;
  const bool repeats = (parent != nullptr && parent->pass == wire::Pass::recomputation) ||
                       (torch_->records_gradients() && !this_threads().makes_graph);
  return repeats ? wire::Pass::recomputation : wire::Pass::backward;
}

void Operators::start(Torch::Record record) {
  Thread& thread = this_threads();
  if (thread.depth == thread.open.size() || !on_.load(std::memory_order_relaxed)) return;
  calls_.fetch_add(1, std::memory_order_relaxed);
  const Open* parent = thread.innermost();
  std::string_view name = torch_->name(record);
  // A dispatch mode or a tensor subclass works for the operator around it.
  if (name == "PythonDispatchMode" || name == "PythonSubclass") return;
  Open entry{.record = record,
             .first_node = torch_->next_node().number,
             .name = parent != nullptr ? parent->end : uint16_t{0},
             .kind = name.find("::") != std::string_view::npos ? Open::Kind::op : Open::Kind::scope};
  if (name.starts_with(kEvaluating)) {
    name.remove_prefix(kEvaluating.size());
    entry.kind = Open::Kind::evaluation;
    thread.makes_graph = torch_->records_gradients();
  } else if (parent != nullptr && parent->kind == Open::Kind::evaluation && name == thread.name_of(*parent)) {
    entry.kind = Open::Kind::scope;
    if (const auto node = torch_->node_of(record)) {
      const std::scoped_lock lock(mutex_);
      const auto found = recording_.origins.find(key_of(*node));
      thread.origin = found != recording_.origins.end() ? found->second : Origin{};
    }
  }
  entry.pass = pass_here(entry.kind == Open::Kind::evaluation ? nullptr : parent);
  TextBuffer text{std::span(thread.text).first(thread.text.size() - 1), entry.name};
  text.add(name);
  entry.inputs = static_cast<uint16_t>(text.size);
  if (entry.kind == Open::Kind::op) {
    torch_->describe_inputs(record, text);
    entry.source = torch_->first_input(record);
  }
  entry.end = text.overflowed ? entry.inputs : static_cast<uint16_t>(text.size);
  thread.open[thread.depth++] = entry;
}

Operators::Origin Operators::origin_here(wire::Pass pass, bool may_wait) {
  const Origin node = this_threads().origin;
  if (pass == wire::Pass::backward) return node;
  const uint32_t module = modules_.here(may_wait ? &*torch_ : nullptr);
  if (may_wait && module == 0 && !torch_->records_gradients()) modules_.identify_state(*torch_);
  if (pass == wire::Pass::recomputation && node.site != 0) return {module != 0 ? module : node.module, node.site};
  return {module, the<CallSites>().here()};
}

void Operators::end(Torch::Record record) {
  Thread& thread = this_threads();
  size_t depth = thread.depth;
  while (depth > 0 && thread.open[depth - 1].record != record) --depth;
  if (depth == 0) return;
  const Open entry = thread.open[thread.depth = depth - 1];
  const Torch::Node next = torch_->next_node();
  if (entry.run == 0 && next.number == entry.first_node) return;

  std::string text(thread.name_of(entry));
  text.append(1, '\0').append(thread.outer_name(depth, entry.pass)).append(1, '\0');
  const size_t names = text.size();
  text.append(&thread.text[entry.inputs], &thread.text[entry.end]).append(1, '\0');
  const Origin origin = origin_here(entry.pass, true);
  if (next.number != entry.first_node) {
    const std::scoped_lock lock(mutex_);
    // An inner operator has ended first, and has claimed its own nodes.
    for (uint64_t number = entry.first_node; number < next.number && recording_.origins.size() < kMostCallsInBurst;
         ++number)
      recording_.origins.try_emplace(key_of({next.thread, number}), origin);
  }
  if (entry.run == 0) return;
  std::array<char, 1024> room;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  TextBuffer outputs{room};
  torch_->describe_outputs(record, outputs);
  text.append(room.data(), outputs.overflowed ? 0 : outputs.size);
  post_run(entry.run, {.module = origin.module, .site = origin.site, .pass = entry.pass}, text, names);
}

void Operators::post_run(uint32_t run, wire::Operator message, const std::string& text, size_t names) {
  const std::hash<std::string_view> hash;
  const uint64_t place = mix(mix(message.module, message.site), static_cast<uint64_t>(message.pass));
  const std::scoped_lock lock(mutex_);
  auto& numbers = recording_.operators;
  const auto [entry, added] = numbers.try_emplace(mix(place, hash(text)), numbers.size());
  message.id = entry->second;
  if (added) outbox().post(message, text);
  outbox().post(wire::OperatorRun{run, message.id});
  if (!recording_.burst || recording_.burst->add(mix(place, hash({text.data(), names})))) return;
  recording_.burst.reset();
  switch_hooks();
}

void Operators::follow_launch(const wire::Call& call) {
  // The hooks themselves change native stacks, so a new one of those is no news.
  const bool from_new_line = !on_ && the<CallSites>().is_newest_of_python(call.site);
  {
    const std::scoped_lock lock(mutex_);
    const bool is_new = call.site > newest_site_;
    if (is_new) newest_site_ = call.site;
    if (!on_) {
      recording_.has_news |= is_new && !torch_;
      if (is_new && from_new_line && torch_) begin_burst();
      return;
    }
    recording_.last_labelled = call.correlation;
    ++recording_.labels;
  }
  Thread& thread = this_threads();
  Open* entry = thread.innermost();
  if (entry != nullptr && entry->kind == Open::Kind::op) {
    if (entry->run == 0) entry->run = ++runs_;
    return outbox().post(wire::OperatorLaunch{call.start, call.correlation, entry->run});
  }
  // A kernel of Triton's or of an extension's, which has a place but no operator.
  const wire::Pass pass = pass_here(entry);
  const Origin origin = origin_here(pass, false);
  const std::string text = '\0' + std::string(thread.outer_name(thread.depth, pass)).append(2, '\0');
  const uint32_t run = ++runs_;
  outbox().post(wire::OperatorLaunch{call.start, call.correlation, run});
  post_run(run, {.module = origin.module, .site = origin.site, .pass = pass}, text, text.size());
}

void Operators::describe(wire::TensorMade& made) {
  if (made.site != 0) made.module = modules_.here(nullptr);
  if (!on_.load(std::memory_order_relaxed)) return;
  const Thread& thread = this_threads();
  for (const Open& entry : std::span(thread.open).first(thread.depth)) {
    made.in_convolution |= static_cast<uint8_t>(thread.name_of(entry).starts_with("aten::convolution"));
    const bool copies = thread.name_of(entry) == "aten::_to_copy";
    if (made.source != 0 && !copies) continue;
    made.source = entry.source.address;
    made.source_elements = entry.source.elements;
    made.is_copy = static_cast<uint8_t>(copies);
  }
}

void Operators::note_kernel(uint64_t key, uint32_t correlation) {
  const std::scoped_lock lock(mutex_);
  if (!torch_ || recording_.kernels.size() == kMostKernels || !recording_.kernels.insert(key).second) return;
  recording_.has_news |= static_cast<int32_t>(correlation - recording_.last_labelled) > 0 && !recording_.burst;
}

void Operators::advance() {
  std::unique_lock lock(mutex_);
  if (recording_.burst && (calls_ > kMostCallsInBurst || recording_.labels >= wire::kMostLabels)) {
    recording_.burst.reset();
    switch_hooks();
  }
  if (!window_open_ || now() < recording_.quiet_until || !std::exchange(recording_.has_news, false)) return;
  if (!looked_) {
    // This takes the loader's lock, which a thread may hold as it launches.
    lock.unlock();
    if (!operators_are_wanted() || !Torch::is_loaded()) return;
    const std::optional<Torch> found = Torch::find();
    renew_exit_handler();  // So that the hooks are removed before the list that holds them is destroyed.
    lock.lock();
    looked_ = true;
    torch_ = found;
  }
  if (!torch_) {
    if (!std::exchange(recording_.told, true))
      outbox().post_notice("The kernels have no operators, since gpuwhy does not know the layout of this PyTorch.");
    return;
  }
  recording_.quiet_for = std::max(kFirstQuiet, 2 * recording_.quiet_for);
  recording_.quiet_until = now() + recording_.quiet_for;
  begin_burst();
}

void Operators::begin_burst() {
  if (recording_.burst || recording_.labels >= wire::kMostLabels) return;
  recording_.burst.emplace();
  recording_.has_news = false;
  calls_ = 0;
  modules_.forget_addresses();
  the<Tensors>().note_news();
  switch_hooks();
}

void Operators::switch_hooks() {
  const bool wanted = window_open_ && recording_.burst;
  if (wanted == on_) return;
  if (wanted) ++switches_;
  on_ = wanted;
  if (wanted) {
    handle_ = torch_->add_callbacks(on_start, on_end);
  } else {
    torch_->remove_callbacks(handle_);
  }
}

void Operators::set_window(bool open) {
  const std::scoped_lock lock(mutex_);
  window_open_ = open;
  switch_hooks();
}

void Operators::reset() {
  const std::scoped_lock lock(mutex_);
  recording_ = {};
  newest_site_ = 0;
  switch_hooks();
  modules_.reset();
}

}  // namespace gpuwhy::trace
