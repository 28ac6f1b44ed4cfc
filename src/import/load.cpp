#include "import/load.hpp"

#include "base/error.hpp"
#include "base/os.hpp"
#include "format/reader.hpp"

namespace gpuwhy {

Recording load(const std::string& path) {
  const MappedFile file(path);
  try {
    if (file.bytes().empty()) throw Error("it is empty");
    return format::read(file.bytes());
  } catch (const Error& error) {
    throw Error("cannot read " + path + ": " + error.what());
  }
}

}  // namespace gpuwhy
