// The words for everything that the analysis says. Each `Statement` has an entry of its name, which is a template:
//
//   {size}              the figure of that name, written in its unit; {^rank} begins it with a capital
//   {cores:.1f}         a number in that format
//   {count:copy/copies} a count with its noun
//   {?upload}           nothing, but the figure must be there
//   {@name}             another entry
//   [a|b|c]             the first alternative whose figures are all there, or else nothing
//
// A statement with the figure `framework` takes that framework's own phrase, where it has one.
#pragma once

#include <span>
#include <string>

#include "analyze/finding.hpp"

namespace gpuwhy {

struct CatalogEntry {
  std::string_view name;
  std::string_view text;
  std::string_view headline;  ///< For the evidence that can open a finding.
};

std::span<const CatalogEntry> evidence_entries();
std::span<const CatalogEntry> remedy_entries();
std::span<const CatalogEntry> remark_entries();

/// A statement with no entry is written as its name and its figures.
std::string words_for(const Statement& statement);
std::string words_for(std::span<const Statement> statements);
std::vector<std::string> words_for_each(std::span<const Statement> statements);

/// "The GPU waits for data." With no entry, the meaning of its cause.
std::string headline_of(const Finding& finding);

/// The sentences that follow the headline.
std::string evidence_of(const Finding& finding);

/// "1.25 ms", "rank 3", or "ranks 0-2, 5 and 7". Of a very long list, its beginning.
std::string words_for(const Quantity& figure);

}  // namespace gpuwhy
