#include "import/other_formats.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "import/chrome.hpp"

namespace gpuwhy {
namespace {

constexpr std::string_view kSmiCommand =
    "nvidia-smi --query-gpu=timestamp,index,uuid,utilization.gpu,memory.used,power.draw --format=csv -l 1";

std::string_view start_of(const Source& source) {
  constexpr size_t kLookedAt = 512;
  return trim(source.input.head().substr(0, kLookedAt));
}

std::string_view first_line(const Source& source) { return start_of(source).substr(0, start_of(source).find('\n')); }

/// An XSpace message begins with a plane (field 1), whose name (field 2) comes after its id.
bool is_xplane(Source& source) {
  constexpr size_t kNameEnd = 48;
  return source.input.head().starts_with('\x0A') && contains(source.input.head().substr(0, kNameEnd), "\x12") &&
         contains_any(source.input.head().substr(0, kNameEnd), {"/host:", "/device:", "Task Environment"});
}

/// Whether it is JSON with both signs near its start.
bool is_json_with(Source& source, std::string_view sign, std::string_view other_sign = {}) {
  return is_chrome_trace(source) && contains(source.input.head(), sign) && contains(source.input.head(), other_sign);
}

bool is_rocprof(Source& source) {
  if (is_json_with(source, R"("rocprofiler-sdk-tool")") || is_json_with(source, R"("BeginNs")", R"("DurationNs")") ||
      is_json_with(source, R"("CPU HIP API")", R"("process_name")"))
    return true;
  if (sqlite::Database* database = source.database())
    return database->query("SELECT 1 FROM sqlite_master WHERE name LIKE 'rocpd%'").next();
  const std::string_view header = first_line(source);
  return contains(header, ",") && !contains(header, "{") &&
         (contains_any(header, {"Agent_Id", "Dispatch_Id", "Dispatch_ID", "TotalDurationNs"}) ||
          (contains(header, "KernelName") && contains(header, "gpu-id")) ||
          (contains(header, "Correlation_Id") && contains(header, "Start_Timestamp")));
}

bool is_tensorflow_timeline(Source& source) {
  return is_json_with(source, R"("Allocators")", R"("process_name")") || is_json_with(source, "\"/job:", " Compute\"");
}

struct Format {
  bool (*recognises)(Source&);
  std::string_view what_to_do;
  bool suggests_smi = false;
};

constexpr Format kFormats[] = {
    {[](Source& source) { return source.input.head().empty(); }, "it is empty"},
    {[](Source& source) { return start_of(source).starts_with("version https://git-lfs"); },
     "it is a Git LFS pointer, and not the file that it stands for. Fetch that: git lfs pull"},
    {is_xplane,
     "it is an XPlane file of JAX's or TensorFlow's profiler. Give gpuwhy the .trace.json.gz that JAX writes beside "
     "it, or record the program: gpuwhy run -- COMMAND"},
    {is_rocprof,
     "it is the output of AMD's rocprof, which gpuwhy does not read. For PyTorch or JAX on ROCm, give it the trace of "
     "the framework's own profiler"},
    {is_tensorflow_timeline,
     "it is a TensorFlow timeline, which times operators and has no CUDA calls, and so cannot show why the GPU was "
     "idle. Record the program with `gpuwhy run`"},
    {[](Source& source) { return is_json_with(source, R"("Session")", R"("session_initialization")"); },
     "it is ONNX Runtime's profile, which gpuwhy does not read. Record the program with `gpuwhy run`"},
    {[](Source& source) { return starts_with_any(start_of(source), {"#Entity", "# Entity"}); },
     "it is from `dcgmi dmon`, which has no times. Record the GPUs with `gpuwhy watch -o FILE`, or log them with: ",
     true},
    {[](Source& source) {
       return contains_any(start_of(source), {"=NVSMI LOG=", "<nvidia_smi_log"}) &&
              !contains(source.input.head(), "| NVIDIA-SMI");
     },
     "it is from `nvidia-smi -q`, which describes the GPUs' state. Record them with `gpuwhy watch -o FILE`, or log "
     "them with: ",
     true},
    {[](Source& source) { return start_of(source).starts_with("<?xml"); },
     "it is XML, not a trace. A .nvvp file of this kind is a Visual Profiler session: give gpuwhy the database that "
     "`nvprof -o` wrote"},
};

}  // namespace

void refuse_known_formats(Source& source) {
  for (const Format& format : kFormats) {
    if (format.recognises(source))
      throw Error(std::string(format.what_to_do).append(format.suggests_smi ? kSmiCommand : ""));
  }
}

}  // namespace gpuwhy
