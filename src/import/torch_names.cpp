#include "import/torch_names.hpp"

#include "base/text.hpp"
#include "model/names.hpp"

namespace gpuwhy::torch {
namespace {

constexpr std::string_view kLoader = "enumerate(DataLoader)";

// PyTorch cuts the folders of sys.path off each file's path, and so only its first part tells whose file it is.
// Names that programs often give their own files and folders, such as `datasets`, `utils` and `train`, are left out.
constexpr std::string_view kLibraries =
    " abc argparse ast asyncio base64 bisect bz2 codecs collections concurrent contextlib contextvars copy copyreg csv"
    " ctypes dataclasses datetime decimal dis email encodings enum fnmatch fractions functools genericpath glob gzip"
    " hashlib heapq hmac http importlib inspect io json linecache logging lzma multiprocessing numbers operator os"
    " pathlib pickle pkgutil platform posixpath pprint queue random re runpy selectors shutil signal socket"
    " socketserver sre_compile sre_parse ssl statistics string struct subprocess tarfile tempfile textwrap threading"
    " timeit tokenize traceback types typing unittest urllib uuid warnings weakref zipfile _collections_abc"
    " _weakrefset typing_extensions"
    " IPython PIL _pytest absl accelerate albumentations anyio apex bitsandbytes click composer cupy cv2 deepspeed dgl"
    " diffusers dill einops fairscale fastai fastapi fire flash_attn flashinfer fsspec functorch grpc h5py"
    " huggingface_hub hydra ignite ipykernel kornia librosa lightning lightning_fabric lightning_utilities matplotlib"
    " megatron mlflow mmcv mmengine monai nemo networkx numba numpy nvidia omegaconf optree packaging pandas peft"
    " pluggy psutil pyarrow pydantic pytorch_lightning ray requests rich safetensors scipy sentence_transformers"
    " sglang sklearn starlette sympy tensorboard tensordict timm tokenizers torch torch_geometric torchao torchaudio"
    " torchdata torchmetrics torchrec torchrl torchvision tornado tqdm traitlets transformer_engine transformers"
    " triton trl typer urllib3 uvicorn vllm wandb webdataset xformers yaml zmq ";

bool is_users(std::string_view file) {
  const std::string top(file.substr(0, file.find_first_of("/\\.")));
  return is_user_source(file) && !contains_any(file, {"site-packages", "dist-packages"}) &&
         (top.empty() || !contains(kLibraries, " " + top + " "));
}

/// `owner` is the type whose method it is, if any.
ThreadState state_in_builtin(std::string_view function, std::string_view owner) {
  if (function == "sleep") return ThreadState::sleeping;
  if (function == "collect" && owner.empty()) return ThreadState::collecting_garbage;
  if (function == "waitpid") return ThreadState::child;
  if (contains_any(owner, {"lock", "Lock", "SimpleQueue"}) && starts_with_any(function, {"acquire", "get", "__enter"}))
    return ThreadState::lock;
  if (contains_any(owner, {"socket", "Socket"}))
    return function == "_accept" ? ThreadState::requests : ThreadState::network;
  if (starts_with_any(owner, {"_io.Buffered", "_io.FileIO", "_io.TextIO"}))
    return function.starts_with("read") ? ThreadState::file_read : ThreadState::file_write;
  if (function == "write_record" || function == "fsync") return ThreadState::file_write;
  const bool waits = function == "poll" || function == "wait" || function == "barrier" ||
                     (owner.empty() && (function == "select" || function == "read"));
  return waits ? ThreadState::other_wait : ThreadState::running;
}

}  // namespace

std::string_view without_nvtx_suffix(std::string_view name) {
  size_t end = name.size();
  for (const std::string_view mark : {", seq = ", ", seq=", ", op_id = ", ", sizes = "})
    end = std::min(end, name.find(mark));
  return name.substr(0, end);
}

RangeKind range_kind(std::string_view name, RangeKind otherwise) {
  if (name.starts_with("ProfilerStep#")) return RangeKind::step;
  return starts_with_any(name, {kLoader, "Optimizer."}) ? RangeKind::range : otherwise;
}

bool is_telling(std::string_view range) { return range.starts_with(kLoader) || range.ends_with("(dynamo_timed)"); }

HostSpan range_span(std::string_view name, RangeKind kind, Language language, Recording& recording,
                    Interner& interner) {
  HostSpan span;
  if (kind == RangeKind::step) return span;
  span.frame = interner.frame({.function = recording.strings.intern(name), .language = language});
  if (name.starts_with(kLoader)) {
    span.state = contains(name, "MultiProcessing") ? ThreadState::other_wait : ThreadState::running;
    span.opaque = language == Language::native;
  } else if (kind == RangeKind::framework_operator) {
    // `aten::item` is what the program called, and the operators inside it are PyTorch's own affair.
    span.opaque = name.starts_with("aten::");
    // Other operators, such as a collective's or one written in Python, may be waiting.
    if (span.opaque || name.starts_with("autograd::")) span.state = ThreadState::running;
  }
  return span;
}

HostSpan python_span(std::string_view name, Recording& recording, Interner& interner) {
  HostSpan span{.state = ThreadState::running};
  Frame frame{.language = Language::python};
  std::string function(name);
  if (const std::vector<std::string_view> words = split(name, " <>");
      name.starts_with("<built-in") && words.size() > 2) {
    // "<built-in method item of Tensor object at 0x7f00>"; some have no name.
    const auto of = std::ranges::find(words, "of");
    const std::string_view owner = words.end() - of > 1 ? of[1] : "";
    function = words[2] == "of" ? "a built-in" : words[2];
    span.state = state_in_builtin(function, owner);
  } else if (const size_t close = name.find("): "); close != std::string_view::npos) {
    const size_t open = std::min(name.rfind('(', close), close);
    frame.file = recording.strings.intern(name.substr(0, open));
    frame.line = parse_integer<uint32_t>(name.substr(open + 1, close - open - 1)).value_or(0);
    frame.user = is_users(name.substr(0, open));
    function = name.substr(close + 3);
  }
  frame.function = recording.strings.intern(function);
  span.frame = interner.frame(frame);
  return span;
}

StackId python_stack(std::string_view calls, Recording& recording, Interner& interner) {
  const std::vector<std::string_view> names = split(calls, ";");
  StackId stack{};
  for (auto name = names.rbegin(); name != names.rend(); ++name)
    stack = interner.stack(python_span(*name, recording, interner).frame, stack);
  return stack;
}

}  // namespace gpuwhy::torch
