#pragma once

#include <memory>

#include "import/input.hpp"
#include "import/load.hpp"
#include "import/sqlite.hpp"

namespace gpuwhy {

/// What an importer is given. To recognise a file it may look at `input.head()` and `database()`, and read no more.
class Source {
 public:
  Source(const std::string& path, const LoadOptions& given) : input(path, given.progress), options(given) {}

  /// Null where the file is not an SQLite database. Throws `Error`.
  sqlite::Database* database();

  /// For an importer to say that the content is truncated.
  void mark_cut() { cut_ = true; }

  /// Whether any layer found the file cut short or damaged.
  bool damaged() const { return cut_ || input.cut() || (database_ && database_->damaged()); }

  /// Adds the warning and the loss that such a file gets.
  static void note_cut(Recording& recording);

  Input input;
  const LoadOptions& options;

 private:
  std::unique_ptr<sqlite::Database> database_;
  bool cut_ = false;
};

}  // namespace gpuwhy
