#include "present/catalog/catalog.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/prose.hpp"
#include "base/units.hpp"
#include "frameworks/framework.hpp"

namespace gpuwhy {
namespace {

const CatalogEntry* find_entry(std::string_view name) {
  for (const auto entries : {evidence_entries(), remedy_entries(), remark_entries()}) {
    if (const auto found = std::ranges::find(entries, name, &CatalogEntry::name); found != entries.end())
      return &*found;
  }
  return nullptr;
}

std::string numbered(const std::vector<int32_t>& ids, std::string_view one, std::string_view many) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ids.size(); first = ++last) {
    while (last + 1 < ids.size() && ids[last + 1] - 1 == ids[last]) ++last;
    runs.push_back(last > first ? fmt::format("{}-{}", ids[first], ids[last]) : std::to_string(ids[first]));
  }
  constexpr size_t kMostRuns = 8;
  if (runs.size() > kMostRuns) {
    runs.resize(kMostRuns);
    runs.back() = "more";
  }
  return fmt::format("{} {}", ids.size() == 1 ? one : many, listed(runs, " and "));
}

uint64_t as_count(double number) { return static_cast<uint64_t>(std::clamp(number, 0.0, 1e18)); }

class TemplateFiller {
 public:
  explicit TemplateFiller(const Statement& statement) : statement_(statement) {}

  std::string fill(std::string_view form) const {
    std::string text;
    sequence(form, text);
    return text;
  }

  std::string_view template_of(std::string_view name) const {
    if (const Quantity* framework = statement_.find("framework")) {
      for (const Phrase& phrase : framework_named(framework->text).phrases) {
        if (phrase.name == name) return phrase.text;
      }
    }
    const CatalogEntry* entry = find_entry(name);
    return entry != nullptr ? entry->text : "";
  }

 private:
  /// Takes `form` up to the end of an alternative. False where a figure is missing.
  bool sequence(std::string_view& form, std::string& text) const {
    bool complete = true;
    while (!form.empty() && form.front() != '|' && form.front() != ']') {
      const char next = form.front();
      form.remove_prefix(1);
      if (next == '[') {
        choice(form, text);
      } else if (next == '{') {
        const std::string_view inside = form.substr(0, form.find('}'));
        form.remove_prefix(inside.size() + 1);
        complete &= field(inside, text);
      } else {
        text += next;
      }
    }
    return complete;
  }

  void choice(std::string_view& form, std::string& text) const {
    bool chosen = false;
    for (char end = '|'; end == '|'; form.remove_prefix(1)) {
      std::string alternative;
      if (sequence(form, alternative) && !std::exchange(chosen, true)) text += alternative;
      end = form.front();
    }
  }

  bool field(std::string_view inside, std::string& text) const {
    const char mark = std::string_view("?^@").find(inside.front()) != std::string_view::npos ? inside.front() : ' ';
    inside.remove_prefix(mark != ' ' ? 1 : 0);
    if (mark == '@') {
      std::string_view form = template_of(inside);
      return sequence(form, text);
    }
    const size_t colon = inside.find(':');
    const Quantity* figure = statement_.find(inside.substr(0, colon));
    if (mark == '?') return figure != nullptr;
    const std::string_view style = colon != std::string_view::npos ? inside.substr(colon + 1) : "";
    const size_t slash = style.find('/');
    std::string value = figure == nullptr ? "unknown"
                        : style.empty()   ? words_for(*figure)
                        : slash != std::string_view::npos
                            ? format_count(as_count(figure->number), style.substr(0, slash), style.substr(slash + 1))
                            : fmt::format(fmt::runtime(fmt::format("{{:{}}}", style)), figure->number);
    if (mark == '^') value[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(value[0])));
    text += value;
    return figure != nullptr;
  }

  const Statement& statement_;
};

}  // namespace

std::string words_for(const Quantity& figure) {
  switch (figure.unit) {
    case Quantity::Unit::flag: return "yes";
    case Quantity::Unit::number: return fmt::format("{:.0f}", figure.number);
    case Quantity::Unit::count: return format_count(as_count(figure.number));
    case Quantity::Unit::time: return format_time(figure.number);
    case Quantity::Unit::bytes: return format_bytes(figure.number);
    case Quantity::Unit::rate: return format_rate(figure.number);
    case Quantity::Unit::share: return format_share(figure.number);
    case Quantity::Unit::ranks: return numbered(figure.ids, "rank", "ranks");
    case Quantity::Unit::gpus: return numbered(figure.ids, "GPU", "GPUs");
    case Quantity::Unit::processes: return numbered(figure.ids, "process", "processes");
    default: return figure.text;
  }
}

std::string words_for(const Statement& statement) {
  const TemplateFiller filler(statement);
  if (const std::string_view form = filler.template_of(statement.name); !form.empty())
    return filler.fill("[{^whose}: |{whose_file}: ]") + filler.fill(form);
  std::string text = statement.name;
  for (const Quantity& figure : statement.figures) text += fmt::format(", {}: {}", figure.name, words_for(figure));
  return text + ".";
}

std::vector<std::string> words_for_each(std::span<const Statement> statements) {
  std::vector<std::string> all;
  for (const Statement& statement : statements) all.push_back(words_for(statement));
  return all;
}

std::string words_for(std::span<const Statement> statements) {
  return fmt::to_string(fmt::join(words_for_each(statements), " "));
}

std::string headline_of(const Finding& finding) {
  const Statement& first = finding.evidence.front();
  const CatalogEntry* entry = find_entry(first.name);
  return TemplateFiller(first).fill(entry != nullptr ? entry->headline : info_of(finding.cause).meaning);
}

std::string evidence_of(const Finding& finding) {
  std::vector<std::string> sentences;
  for (const Statement& statement : finding.evidence) {
    // A finding can quote another, as a straggler's does that of its slow GPU.
    const CatalogEntry* entry = find_entry(statement.name);
    if (entry != nullptr && !entry->headline.empty() && &statement != finding.evidence.data())
      sentences.push_back(TemplateFiller(statement).fill(entry->headline));
    if (entry == nullptr || !entry->text.empty()) sentences.push_back(words_for(statement));
  }
  return fmt::to_string(fmt::join(sentences, " "));
}

}  // namespace gpuwhy
