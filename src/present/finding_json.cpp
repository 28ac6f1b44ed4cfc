#include "present/finding_json.hpp"

#include "present/catalog/catalog.hpp"

namespace gpuwhy {
namespace {

/// Keys end in their unit, as all of the report's do.
Json figures_json(const Statement& statement) {
  Json object = Json::object();
  for (const Quantity& figure : statement.figures) {
    using Unit = Quantity::Unit;
    const Unit unit = figure.unit;
    const char* suffix = unit == Unit::time    ? "_ns"
                         : unit == Unit::bytes ? "_bytes"
                         : unit == Unit::rate  ? "_bytes_per_s"
                                               : "";
    const bool fraction = unit == Unit::share || (unit == Unit::number && figure.number != std::round(figure.number));
    object[figure.name + suffix] = unit == Unit::flag    ? Json(true)
                                   : unit == Unit::text  ? Json(figure.text)
                                   : !figure.ids.empty() ? Json(figure.ids)
                                   : fraction            ? real(figure.number)
                                                         : whole(figure.number);
  }
  return object;
}

}  // namespace

Json place_json(const Place& place) {
  if (place.label.empty() && place.frame == FrameId::none) return nullptr;
  return {{"file", text_or_null(place.file)},
          {"line", known_if(place.line > 0, place.line)},
          {"function", text_or_null(place.function)},
          {"source", text_or_null(place.source)},
          {"module", text_or_null(place.module)}};
}

Json finding_json(const Finding& finding) {
  const bool one = finding.ranks.size() == 1 || (finding.cause == Cause::straggler && !finding.ranks.empty());
  return {{"cause", name_of(finding.cause)},
          {"device", index_or_null(finding.device_index)},
          {"pid", known_if(finding.pid != 0, finding.pid)},
          {"rank", one ? Json(finding.ranks.front()) : Json()},
          {"saving", finding.saving ? real(*finding.saving) : Json()},
          {"saving_ns", whole(finding.saving_ns)},
          {"saving_is_bound", finding.saving_is_bound},
          {"phase", text_or_null(finding.phase)},
          {"where", place_json(finding.where)},
          {"headline", headline_of(finding)},
          {"evidence", evidence_of(finding)},
          {"advice", words_for(finding.remedy)},
          {"remedy", {{"name", finding.remedy.name}, {"parameters", figures_json(finding.remedy)}}},
          {"example", nullptr}};
}

}  // namespace gpuwhy
