#include "import/input.hpp"

#include <fmt/core.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/error.hpp"

namespace gpuwhy {
namespace {

constexpr size_t kHeadBytes = 64U << 10U;
constexpr size_t kBlockBytes = 256U << 10U;

/// Real traces and logs inflate up to some tens of times, and deflate allows a thousand.
constexpr int64_t kMostInflation = 300;
constexpr int64_t kAlwaysInflated = 32U << 20U;

constexpr size_t kMostInMemory = 16ULL << 30U;

}  // namespace

/// RapidJSON's stream of Unicode, which tells the encoding from the first four bytes, joined to the file.
class Input::Transcoder {
 public:
  Transcoder(Input& input, std::string head) : bytes_{input, std::move(head)}, units_(bytes_) {}

  size_t read(std::span<char> buffer) {
    while (text_.bytes.size() < buffer.size() && !bytes_.ended) {
      if (!rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(units_, text_))
        text_.bytes += "\uFFFD";
    }
    const size_t filled = text_.bytes.copy(buffer.data(), buffer.size());
    text_.bytes.erase(0, filled);
    return filled;
  }

 private:
  // NOLINTBEGIN(readability-identifier-naming): RapidJSON names a stream's members.
  struct Bytes {
    using Ch = char;
    Input& input;
    std::string block;
    size_t used = 0;
    bool ended = false;

    const char* Peek4() const { return block.data(); }
    char Take() {
      if (used == block.size()) {
        block.resize(kBlockBytes);
        block.resize(input.read_file(block));
        used = 0;
      }
      ended = block.empty();
      return ended ? '\0' : block[used++];
    }
  };
  struct Text {
    using Ch = char;
    std::string bytes;

    void Put(char byte) { bytes += byte; }
  };
  // NOLINTEND(readability-identifier-naming)

  Bytes bytes_;
  rapidjson::AutoUTFInputStream<unsigned, Bytes> units_;
  Text text_;
};

Input::Input(const std::string& path, Progress progress)
    : path_(path), progress_(std::move(progress)), file_(gzopen(path.c_str(), "rbe"), gzclose) {
  if (!file_) throw system_error("cannot open " + path);
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) size_ = status.st_size;
  gzbuffer(file_.get(), kHeadBytes / 2);
  head_.resize(kHeadBytes);
  try {
    head_.resize(read_file(head_));
    plain_ = size_ > 0 && gzdirect(file_.get()) != 0;
    rapidjson::MemoryStream start(head_.data(), head_.size());
    if (const rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> text(start);
        text.HasBOM() || text.GetType() != rapidjson::kUTF8) {
      plain_ = false;
      transcoder_ = std::make_unique<Transcoder>(*this, head_);
      head_.resize(kHeadBytes);
      head_.resize(read_content(head_));
    }
  } catch (const Error& error) {
    throw Error("cannot read " + path + ": " + error.what());
  }
}

Input::~Input() = default;

size_t Input::read_content(std::span<char> buffer) {
  return transcoder_ ? transcoder_->read(buffer) : read_file(buffer);
}

size_t Input::read_file(std::span<char> buffer) {
  size_t filled = 0;
  while (filled < buffer.size() && !cut_) {
    // zlib gives nothing of a block in which it meets damage, so blocks are small.
    const auto wanted = static_cast<unsigned>(std::min(buffer.size() - filled, kBlockBytes));
    const int got = gzread(file_.get(), buffer.data() + filled, wanted);
    if (got > 0) {
      filled += static_cast<size_t>(got);
      continue;
    }
    int status = Z_OK;
    const int reason = errno;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) throw Error(errno_text(reason));
    cut_ = status != Z_OK;
    break;
  }
  return filled;
}

size_t Input::read(std::span<char> buffer) {
  const size_t from_head = head_.copy(buffer.data(), buffer.size(), head_used_);
  head_used_ += from_head;
  const size_t filled = from_head + read_content(buffer.subspan(from_head));
  if (size_ > 0 && gztell(file_.get()) > kAlwaysInflated + (kMostInflation * gzoffset(file_.get()))) {
    throw Error(fmt::format("it inflates more than {} times, which no real file does", kMostInflation));
  }
  if (progress_ && size_ > 0) progress_(static_cast<double>(gzoffset(file_.get())) / static_cast<double>(size_));
  return filled;
}

std::string Input::read_all() {
  std::string bytes;
  for (size_t got = kBlockBytes; got == kBlockBytes;) {
    const size_t before = bytes.size();
    if (before >= kMostInMemory)
      throw Error(fmt::format("it would take more than {} GiB of memory", kMostInMemory >> 30U));
    bytes.resize(before + kBlockBytes);
    got = read({bytes.data() + before, kBlockBytes});
    bytes.resize(before + got);
  }
  return bytes;
}

}  // namespace gpuwhy
