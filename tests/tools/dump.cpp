// Prints one table of a recording as tab-separated text, for tests and for debugging: dump FILE TABLE
#include <fmt/core.h>

#include <cstdio>
#include <stdexcept>
#include <type_traits>

#include "base/text.hpp"
#include "import/load.hpp"
#include "model/schema.hpp"

namespace {

using namespace gpuwhy;  // NOLINT(google-build-using-namespace)

template <class Value>
std::string cell(const Recording& recording, Value value) {
  if constexpr (std::is_same_v<Value, Reading>) {
    return value ? fmt::format("{}", *value) : "";
  } else if constexpr (std::is_same_v<Value, StringId>) {
    return printable(recording.text(value));
  } else {
    return std::to_string(static_cast<int64_t>(value));
  }
}

template <class Row>
void print_rows(const Recording& recording, const std::vector<Row>& rows) {
  Columns<Row>::each([](const char* name, auto, Coding) { fmt::print("{}\t", name); });
  for (const Row& row : rows) {
    fmt::print("\n");
    Columns<Row>::each([&](const char*, auto member, Coding) { fmt::print("{}\t", cell(recording, row.*member)); });
  }
  fmt::print("\n");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: dump FILE TABLE");
  const Recording recording = load(argv[1]);
  const std::string_view wanted = argv[2];
  const auto print_events = [&](int, const char* name, const auto& rows) {
    if (name == wanted) print_rows(recording, rows);
  };
  for_each_event_table(recording, print_events);
  for_each_remark_table(recording, print_events);
  for_each_dictionary(recording, [&]<class Table>(int number, const char* name, const Table& table) {
    if constexpr (!std::is_same_v<Table, StringPool>) {
      print_events(number, name, table.rows());
    } else if (name == wanted) {
      for (const std::string& text : table.rows()) fmt::print("{}\n", printable(text));
    }
  });
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
