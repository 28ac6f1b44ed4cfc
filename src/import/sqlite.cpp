#include "import/sqlite.hpp"

#include <fmt/core.h>
#include <sqlite3.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"
#include "import/input.hpp"

namespace gpuwhy::sqlite {
namespace {

constexpr std::string_view kMagic{"SQLite format 3\0", 16};

/// Where the header says whether the database uses a write-ahead log, which one in memory cannot have.
constexpr size_t kWriteVersion = 18;
constexpr size_t kReadVersion = 19;

/// `immutable` takes no locks and leaves no files behind, but would miss the rows in a write-ahead log.
std::string uri_of(const std::string& path) {
  std::string uri = "file://";
  for (const char c : std::filesystem::absolute(path).string()) {
    uri += c == '%' || c == '?' || c == '#' ? fmt::format("%{:02X}", static_cast<int>(c)) : std::string(1, c);
  }
  std::error_code ignored;
  return uri + (std::filesystem::exists(path + "-wal", ignored) ? "?mode=ro" : "?immutable=1");
}

/// SQLite leaves out, without a word, the tables that start beyond the end of such a file.
bool is_shorter_than_declared(std::string_view header, uintmax_t size) {
  constexpr size_t kPageSize = 16;
  constexpr size_t kPageCount = 28;
  const auto big_endian = [&](size_t at, size_t length) {
    uintmax_t value = 0;
    for (const char byte : header.substr(std::min(at, header.size()), length))
      value = value << 8U | static_cast<uint8_t>(byte);
    return value;
  };
  const uintmax_t page_size = big_endian(kPageSize, 2);
  return size < big_endian(kPageCount, 4) * (page_size == 1 ? 1U << 16U : page_size);
}

Error failure(sqlite3* connection) { return Error{std::string("SQLite says: ") + sqlite3_errmsg(connection)}; }

std::string_view view(const void* start, int size) {
  return start == nullptr ? std::string_view()
                          : std::string_view(static_cast<const char*>(start), static_cast<size_t>(size));
}

}  // namespace

bool is_database(std::string_view head) { return head.starts_with(kMagic); }

Rows::Rows(sqlite3_stmt* statement, bool& damaged) : statement_(statement, sqlite3_finalize), damaged_(&damaged) {}

bool Rows::next() {
  if (!statement_) return false;
  const int status = sqlite3_step(statement_.get());
  if (status == SQLITE_ROW) return true;
  if (status != SQLITE_DONE && status != SQLITE_CORRUPT) throw failure(sqlite3_db_handle(statement_.get()));
  *damaged_ |= status == SQLITE_CORRUPT;
  statement_.reset();
  return false;
}

bool Rows::is_null(int column) const { return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL; }
int64_t Rows::integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }

Reading Rows::reading(int column) const {
  return is_null(column) ? Reading() : sqlite3_column_double(statement_.get(), column);
}

std::string_view Rows::text(int column) const {
  const void* start = sqlite3_column_text(statement_.get(), column);
  return view(start, sqlite3_column_bytes(statement_.get(), column));
}

std::string_view Rows::blob(int column) const {
  const void* start = sqlite3_column_blob(statement_.get(), column);
  return view(start, sqlite3_column_bytes(statement_.get(), column));
}

Database::Database(Input& input) : connection_(nullptr, sqlite3_close_v2) {
  const std::string uri = input.is_plain_file() ? uri_of(input.path()) : ":memory:";
  sqlite3* connection = nullptr;
  int status =
      sqlite3_open_v2(uri.c_str(), &connection, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  if (status == SQLITE_OK && !input.is_plain_file()) {
    bytes_ = input.read_all();
    if (bytes_.size() > kReadVersion) bytes_[kWriteVersion] = bytes_[kReadVersion] = 1;
    const auto size = static_cast<sqlite3_int64>(bytes_.size());
    status = sqlite3_deserialize(connection, "main", reinterpret_cast<unsigned char*>(bytes_.data()), size, size,
                                 SQLITE_DESERIALIZE_READONLY);
  }
  if (status != SQLITE_OK) throw failure(connection);
  damaged_ = is_shorter_than_declared(input.head(),
                                      input.is_plain_file() ? std::filesystem::file_size(input.path()) : bytes_.size());
  // The file is a stranger's: none of its views or functions may run.
  sqlite3_db_config(connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
  // Despite its name, this is what lets SQLite read a file that is shorter than its header says.
  sqlite3_db_config(connection, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, nullptr);
  if (input.progress()) report_progress(input);
}

/// Importers read most tables once, so the pages fetched so far tell how far they are.
void Database::report_progress(const Input& input) {
  constexpr int kInstructions = 1'000'000;
  Rows count = query("PRAGMA page_count");
  const double pages = count.next() ? static_cast<double>(count.integer(0)) : 0;
  on_progress_ = [this, pages, &input] {
    int fetched = 0;
    int unused = 0;
    sqlite3_db_status(connection_.get(), SQLITE_DBSTATUS_CACHE_MISS, &fetched, &unused, 0);
    input.progress()(fetched / std::max({pages, static_cast<double>(fetched), 1.0}));
  };
  const auto handler = [](void* self) {
    static_cast<Database*>(self)->on_progress_();
    return 0;
  };
  sqlite3_progress_handler(connection_.get(), kInstructions, handler, this);
}

Rows Database::query(const std::string& sql) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr) != SQLITE_OK) {
    throw failure(connection_.get());
  }
  return {statement, damaged_};
}

std::vector<std::string> Database::columns_of(std::string_view table) {
  std::vector<std::string> names;
  for (Rows rows = query(fmt::format("PRAGMA table_info('{}')", table)); rows.next();) {
    names.push_back(lower_case(rows.text(1)));
  }
  return names;
}

bool Database::has_table(std::string_view table) { return !columns_of(table).empty(); }

bool Database::has_column(std::string_view table, std::string_view column) {
  return std::ranges::count(columns_of(table), lower_case(column)) > 0;
}

Rows Database::select(std::string_view table, std::initializer_list<std::string_view> columns) {
  const std::vector<std::string> present = columns_of(table);
  if (present.empty()) return {nullptr, damaged_};
  std::string list;
  for (const std::string_view column : columns) {
    list += list.empty() ? "" : ", ";
    list += std::ranges::count(present, lower_case(column)) > 0 ? fmt::format("\"{}\"", column) : "NULL";
  }
  return query(fmt::format("SELECT {} FROM \"{}\"", list, table));
}

}  // namespace gpuwhy::sqlite
