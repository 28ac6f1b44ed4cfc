#include "import/chrome.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "import/jax.hpp"
#include "import/torch.hpp"

namespace gpuwhy {
namespace {

/// A tool whose JSON gpuwhy does not read.
struct OtherTool {
  std::array<std::string_view, 2> signs;  ///< Both stand near the start of its files.
  std::string_view refusal;
};

constexpr std::string_view kRocprof =
    "it is the output of AMD's rocprof, which gpuwhy does not read. For PyTorch or JAX on ROCm, give it the trace of "
    "the framework's own profiler";
constexpr std::string_view kTimeline =
    "it is a TensorFlow timeline, which times operators and has no CUDA calls, and so cannot show why the GPU was "
    "idle. Record the program with `gpuwhy run`";

constexpr OtherTool kOtherTools[] = {
    {{"\"rocprofiler-sdk-tool\""}, kRocprof},
    {{"\"BeginNs\"", "\"DurationNs\""}, kRocprof},
    {{"\"CPU HIP API\"", "\"process_name\""}, kRocprof},
    {{"\"Allocators\"", "\"process_name\""}, kTimeline},
    {{"\"/job:", " Compute\""}, kTimeline},
    {{"\"Session\"", "\"session_initialization\""},
     "it is ONNX Runtime's profile, which gpuwhy does not read. Record the program with `gpuwhy run`"},
};

void refuse_other_tools(std::string_view head) {
  for (const auto& [signs, refusal] : kOtherTools) {
    if (contains(head, signs[0]) && contains(head, signs[1])) throw Error(std::string(refusal));
  }
}

}  // namespace

bool is_chrome_trace(Source& source) {
  return chrome::is_json(source.input.head()) || contains(source.input.head(), "\"traceEvents\"");
}

Recording read_chrome_trace(Source& source) {
  refuse_other_tools(source.input.head());
  if (!chrome::is_json(source.input.head())) {
    throw Error(
        "it holds a trace, but something stands before its JSON. Remove all before the first {, or unpack it "
        "if it is an archive");
  }
  // Only the events tell who wrote a file, and a pipe can be read just once, so every importer sees them all.
  const std::unique_ptr<chrome::Importer> importers[] = {make_torch_importer(), make_jax_importer()};
  bool any_event = false;
  const chrome::Summary summary = chrome::read_events(source.input, [&](const chrome::Event& event) {
    any_event |= event.phase != 0;
    for (const auto& importer : importers) importer->take(event);
  });
  if (summary.cut) source.mark_cut();
  for (const auto& importer : importers) {
    if (importer->recognised()) return importer->finish(summary);
  }
  if (summary.cut) throw Error("it is JSON that ends or is damaged before any event of torch.profiler's or JAX's");
  if (!any_event) throw Error("it is JSON, but holds no event of torch.profiler's or JAX's");
  throw Error(
      "it is a trace in Chrome's format, but holds no event of torch.profiler's or JAX's. Open it in Perfetto, or "
      "record the program with `gpuwhy run`");
}

}  // namespace gpuwhy
