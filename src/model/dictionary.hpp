#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "model/types.hpp"

namespace gpuwhy {

/// Rows that other rows refer to by id. An id that names no row, as after damage to a file, gives a default row.
template <class IdType, class RowType, class Storage = std::vector<RowType>>
class Dictionary {
 public:
  using Id = IdType;
  using Row = RowType;

  Id add(Row row) {
    rows_.push_back(std::move(row));
    return id_at(rows_.size() - 1);
  }

  const Row& operator[](Id id) const {
    static const Row missing{};
    return has(id) ? rows_[index_of(id)] : missing;
  }

  /// The row, for changing. The table grows to hold it.
  Row& edit(Id id) {
    if (index_of(id) >= rows_.size()) rows_.resize(index_of(id) + 1);
    saved_ = std::min(saved_, index_of(id));
    return rows_[index_of(id)];
  }

  bool has(Id id) const { return id != Id::none && index_of(id) < rows_.size(); }
  size_t size() const { return rows_.size(); }
  bool empty() const { return rows_.empty(); }
  const Storage& rows() const { return rows_; }

  std::vector<Id> ids() const {
    std::vector<Id> all(rows_.size());
    for (size_t i = 0; i < all.size(); ++i) all[i] = id_at(i);
    return all;
  }

  /// The index of the first row that was added or changed since `mark_saved`.
  size_t first_unsaved() const { return saved_; }
  void mark_saved() { saved_ = rows_.size(); }

  static size_t index_of(Id id) { return static_cast<size_t>(id) - 1; }
  static Id id_at(size_t index) { return static_cast<Id>(index + 1); }

 private:
  Storage rows_;
  size_t saved_ = 0;
};

/// Each distinct string once. The empty string is `StringId::none`.
class StringPool : public Dictionary<StringId, std::string, std::deque<std::string>> {
 public:
  StringPool() = default;
  StringPool(StringPool&&) = default;  // NOLINT(performance-noexcept-move-constructor): moving a deque allocates
  StringPool& operator=(StringPool&&) = default;
  StringPool(const StringPool& other) : Dictionary(other) {}
  StringPool& operator=(const StringPool& other) { return *this = StringPool(other); }

  StringId intern(std::string_view text) {
    if (text.empty()) return StringId::none;
    for (; indexed_ < size(); ++indexed_) index_.emplace(rows()[indexed_], id_at(indexed_));
    const auto found = index_.find(text);
    return found != index_.end() ? found->second : add(std::string(text));
  }

 private:
  // The views point into a deque, whose elements never move. A reader fills the pool without building the index.
  std::unordered_map<std::string_view, StringId> index_;
  size_t indexed_ = 0;
};

}  // namespace gpuwhy
