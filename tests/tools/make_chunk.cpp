// Prints a chunk of zeros with a true checksum, for tests of the reader's limits: make_chunk KIND ROWS FIRST_ROW BYTES
#include <unistd.h>

#include "base/os.hpp"
#include "base/text.hpp"
#include "format/chunk.hpp"

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const auto number = [&](int at) { return gpuwhy::parse_integer<uint32_t>(argv[at]).value_or(0); };
  std::string bytes;
  gpuwhy::format::append_chunk(bytes, {number(1), number(2), number(3)}, std::string(number(4), '\0'));
  return gpuwhy::write_all(STDOUT_FILENO, bytes) ? 0 : 1;
}
