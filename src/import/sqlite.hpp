// Reading SQLite databases, and never changing them.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "model/types.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace gpuwhy {
class Input;
}

namespace gpuwhy::sqlite {

bool is_database(std::string_view head);

/// The rows of a query: `while (rows.next()) use(rows.integer(0));`. It must not outlive its database.
class Rows {
 public:
  /// False after the last row, and where damage ends the table early.
  bool next();

  // Columns count from 0. NULL is 0, empty or unknown. A view lasts until the next row.
  bool is_null(int column) const;
  int64_t integer(int column) const;
  Reading reading(int column) const;
  std::string_view text(int column) const;
  std::string_view blob(int column) const;

 private:
  friend class Database;
  Rows(sqlite3_stmt* statement, bool& damaged);

  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
  bool* damaged_;
};

/// Throws `Error`.
class Database {
 public:
  /// A plain file is opened in place, and anything else is read into memory.
  explicit Database(Input& input);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;

  bool has_table(std::string_view table);
  bool has_column(std::string_view table, std::string_view column);

  /// These columns of every row, as stored. A column that the table lacks is NULL; a missing table has no rows.
  Rows select(std::string_view table, std::initializer_list<std::string_view> columns);
  Rows query(const std::string& sql);

  /// Whether any rows so far ended early, because the file is cut short or damaged.
  bool damaged() const { return damaged_; }

 private:
  std::vector<std::string> columns_of(std::string_view table);
  void report_progress(const Input& input);

  std::function<void()> on_progress_;
  std::string bytes_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  bool damaged_ = false;
};

}  // namespace gpuwhy::sqlite
