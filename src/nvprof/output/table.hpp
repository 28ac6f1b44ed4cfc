#pragma once

#include <string>
#include <vector>

#include "nvprof/output/printer.hpp"
#include "nvprof/output/quantity.hpp"

namespace gpuwhy::nvprof {

struct Column {
  std::string_view title;
  size_t width = 0;  ///< In text. A longer cell pushes the rest of its line aside.
  Measure measure{};
  double largest = 0;  ///< Decides the unit, where the column has only one.
};

/// Writes a table as text or CSV, a row at a time and a cell at a time.
class Table {
 public:
  /// Writes the heading.
  Table(Printer& out, std::vector<Column> columns);

  Table& text(std::string_view cell);
  Table& integer(int64_t cell);
  Table& quantity(Reading cell);
  Table& blank(size_t cells = 1);
  void end_row();

 private:
  Table& add(std::string_view cell);
  Quantity in_column_unit(double value) const;

  Printer& out_;
  std::vector<Column> columns_;
  bool csv_;
  bool units_in_cells_;
  std::string row_;
  size_t column_ = 0;
};

}  // namespace gpuwhy::nvprof
