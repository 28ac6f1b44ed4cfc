#include "nvprof/output/table.hpp"

#include "present/csv_cell.hpp"

namespace gpuwhy::nvprof {

Table::Table(Printer& out, std::vector<Column> columns)
    : out_(out),
      columns_(std::move(columns)),
      csv_(out.options.csv),
      units_in_cells_(!csv_ && out.options.unit == TimeUnit::automatic) {
  for (const Column& column : columns_) text(column.title);
  end_row();
  if (units_in_cells_) return;
  while (column_ < columns_.size()) add(in_column_unit(0).unit());
  if (!csv_) row_.erase(row_.find_last_not_of(' ') + 1);
  end_row();
}

Quantity Table::in_column_unit(double value) const {
  const Column& column = columns_[column_];
  const bool fixed = column.measure == Measure::time && out_.options.unit <= TimeUnit::s;
  return {column.measure, value,
          fixed ? static_cast<size_t>(out_.options.unit) : Quantity::fitted(column.measure, column.largest).scale};
}

Table& Table::add(std::string_view cell) {
  if (column_ > 0) row_ += csv_ ? "," : "  ";
  const size_t width = columns_[column_++].width;
  if (!csv_ && cell.size() < width) row_.append(width - cell.size(), ' ');
  row_ += cell;
  return *this;
}

Table& Table::text(std::string_view cell) { return csv_ ? add(csv_cell(cell, true)) : add(cell); }
Table& Table::integer(int64_t cell) { return add(std::to_string(cell)); }

Table& Table::quantity(Reading cell) {
  if (!cell) return blank();
  const Column& column = columns_[column_];
  if (units_in_cells_) return add(Quantity::fitted(column.measure, *cell).with_unit(column.width));
  return add(csv_ ? in_column_unit(*cell).csv_digits() : in_column_unit(*cell).digits(column.width));
}

Table& Table::blank(size_t cells) {
  while (cells-- > 0) add(csv_ ? "" : "-");
  return *this;
}

void Table::end_row() {
  out_.line(row_);
  row_.clear();
  column_ = 0;
}

}  // namespace gpuwhy::nvprof
