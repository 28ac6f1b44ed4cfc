// gpuwhy._core: recordings, their diagnosis and its outputs. _core.pyi documents each name.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "analyze/analyzer.hpp"
#include "analyze/name_search.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "format/reader.hpp"
#include "format/writer.hpp"
#include "gpu_limits.hpp"
#include "import/load.hpp"
#include "model/names.hpp"
#include "model/schema.hpp"
#include "model/select.hpp"
#include "present/catalog/catalog.hpp"
#include "present/diff.hpp"
#include "present/html.hpp"
#include "present/json.hpp"
#include "present/roofs.hpp"
#include "present/text.hpp"
#include "present/wording.hpp"

namespace nb = nanobind;

namespace gpuwhy {
namespace {

/// A recording that no longer changes, and its diagnosis, made when first asked for.
class Analysis {
 public:
  explicit Analysis(Recording recording) : both_{std::move(recording)} {}

  const Recording& recording() const { return both_.recording; }

  /// Lets other Python threads run meanwhile.
  const Diagnosed& diagnosed() {
    const nb::gil_scoped_release released;
    std::call_once(diagnosed_, [this] { both_.diagnosis = diagnose(both_.recording); });
    return both_;
  }
  const Diagnosis& diagnosis() { return diagnosed().diagnosis; }

 private:
  Diagnosed both_;
  std::once_flag diagnosed_;
};

template <class Value>
nb::dlpack::dtype dtype_of() {
  if constexpr (std::is_same_v<Value, Reading>) {
    return nb::dtype<double>();
  } else if constexpr (std::is_enum_v<Value>) {
    return nb::dtype<std::underlying_type_t<Value>>();
  } else {
    return nb::dtype<Value>();
  }
}

/// Columns that look at the rows where they lie, and keep the analysis alive.
class Views {
 public:
  explicit Views(Analysis& owner) : owner_(nb::find(owner)) {}

  template <class Row, class Value>
  nb::object column(const std::vector<Row>& rows, Value Row::* member) const {
    static_assert(sizeof(Row) % sizeof(Value) == 0);
    static const Row none{};
    const Row* first = rows.empty() ? &none : rows.data();
    return view(&(first->*member), rows.size(), sizeof(Row) / sizeof(Value), dtype_of<Value>());
  }

  template <class Row>
  nb::dict table(const std::vector<Row>& rows) const {
    nb::dict columns;
    Columns<Row>::each([&](const char* name, auto member, Coding) { columns[name] = column(rows, member); });
    return columns;
  }

  template <class Row>
  nb::dict spans(const std::vector<Row>& rows) const {
    nb::dict columns;
    columns["start_ns"] = column(rows, &Row::start);
    columns["end_ns"] = column(rows, &Row::end);
    return columns;
  }

  nb::object times(const std::vector<Nanos>& all) const {
    return view(all.empty() ? &kForever : all.data(), all.size(), 1, nb::dtype<Nanos>());
  }

 private:
  nb::object view(const void* first, size_t rows, int64_t stride, nb::dlpack::dtype dtype) const {
    return nb::cast(nb::ndarray<nb::numpy, nb::ro>(first, {rows}, owner_, {stride}, dtype));
  }

  nb::object owner_;
};

nb::dict table(Analysis& analysis, std::string_view wanted) {
  std::optional<nb::dict> found;
  const auto visit = [&]<class Table>(int, const char* name, const Table& rows) {
    if (name != wanted) return;
    if constexpr (requires { typename Table::value_type; }) {
      found = Views(analysis).table(rows);
    } else if constexpr (!std::is_same_v<Table, StringPool>) {
      found = Views(analysis).table(rows.rows());
    }
  };
  for_each_dictionary(analysis.recording(), visit);
  for_each_event_table(analysis.recording(), visit);
  for_each_remark_table(analysis.recording(), visit);
  if (!found) throw nb::key_error(std::string(wanted).c_str());
  return *found;
}

nb::list timelines(Analysis& analysis) {
  const Views views(analysis);
  const auto in_use = devices_in_use(analysis.diagnosis());
  nb::list all;
  for (const DeviceReport& report : analysis.diagnosis().devices) {
    nb::dict timeline;
    timeline["device"] = static_cast<uint32_t>(report.device);
    timeline["label"] = device_label(analysis.recording().devices[report.device]);
    timeline["in_use"] = std::ranges::find(in_use, &report) != in_use.end();
    timeline["nvlink_answer"] = words_for(report.links.nvlink_answer);
    nb::dict roofs;
    for (const Roof& roof : roofs_of(analysis.recording(), report)) roofs[nb::float_(roof.flops_per_s)] = roof.name;
    timeline["roofs"] = roofs;
    nb::dict throttled;
    if (report.samples.throttled) {
      for (const auto& [reason, time] : *report.samples.throttled)
        throttled[reason.c_str()] = views.spans(time.intervals());
    }
    timeline["throttled"] = throttled;
    if (report.trace) {
      const nb::dict idle = views.spans(report.trace->idle);
      idle["cause"] = views.column(report.trace->idle, &IdlePiece::cause);
      timeline["idle"] = idle;
      static const Steps no_steps;
      timeline["step_starts_ns"] = views.times((report.trace->steps ? *report.trace->steps : no_steps).starts);
      timeline["busy"] = views.spans(report.trace->busy.intervals());
    }
    all.append(timeline);
  }
  return all;
}

/// The name of every value that the enumeration's byte can have, since a file may come from a later version.
template <class Enum>
std::vector<std::string_view> names_of(size_t count = 256) {
  std::vector<std::string_view> names(count);
  for (size_t i = 0; i < count; ++i) names[i] = name_of(static_cast<Enum>(i));
  return names;
}

auto plotted_metrics() {
  std::vector<std::tuple<std::string_view, std::string_view, std::string_view>> all;
  for (const Metric& metric : gpu_metrics_as_drawn()) {
    if (!metric.plot.panel.empty()) all.emplace_back(metric.plot.panel, metric.name, metric.plot.label);
  }
  return all;
}

std::unique_ptr<Analysis> load_file(const nb::bytes& path, std::vector<std::string> columns, std::optional<int> gpus) {
  const std::string name(path.c_str(), path.size());
  const nb::gil_scoped_release released;
  return std::make_unique<Analysis>(load(name, {.columns = std::move(columns), .gpus = gpus}));
}

std::unique_ptr<Analysis> select_part(const Analysis& analysis, std::optional<Nanos> from, std::optional<Nanos> to,
                                      std::optional<Nanos> last, std::optional<std::string> range) {
  const nb::gil_scoped_release released;
  Recording part = analysis.recording();
  select_by_name(part, {from, to, last, std::move(range)});
  return std::make_unique<Analysis>(std::move(part));
}

std::tuple<std::string, std::string, std::string> diff(Analysis& first, Analysis& second) {
  const Diagnosed& before = first.diagnosed();
  const Diagnosed& after = second.diagnosed();
  const nb::gil_scoped_release released;
  for (const Diagnosed* side : {&before, &after}) {
    if (side->recording.operations.empty() && side->recording.samples.empty())
      throw Error(std::string(kSideNames[side == &before ? 0 : 1]) + " has neither GPU work nor samples to compare");
  }
  const Comparison comparison = compare(before, after);
  const auto text = [&](Detail detail) { return valid_utf8(text_diff(before, after, comparison, {}, detail)); };
  return {json_diff(before, after, comparison), text(Detail::screen), text(Detail::all)};
}

void bind_analysis(nb::module_& module) {
  nb::class_<Analysis>(module, "Analysis")
      .def("table", table)
      .def("timelines", timelines)
      .def("select", select_part, nb::arg("start_ns").none(), nb::arg("end_ns").none(), nb::arg("last_ns").none(),
           nb::arg("range").none())
      .def("origin_ns", [](const Analysis& self) { return self.recording().origin(); })
      .def("extent_ns",
           [](const Analysis& self) {
             const Interval extent = self.recording().extent();
             return std::pair(extent.start, extent.end);
           })
      .def("string", [](const Analysis& self, uint32_t id) { return valid_utf8(self.recording().text(StringId{id})); })
      .def("json", [](Analysis& self) { return json_report(self.recording(), self.diagnosis()); })
      .def(
          "html",
          [](Analysis& self, size_t most_bytes) {
            return valid_utf8(html_report(self.recording(), self.diagnosis(), {.most_bytes = most_bytes}));
          },
          nb::arg("most_bytes") = HtmlOptions{}.most_bytes)
      .def("text",
           [](Analysis& self, bool tables) {
             const Detail detail = tables ? Detail::all : Detail::verdict;
             return valid_utf8(text_report(self.recording(), self.diagnosis(), {}, detail));
           })
      .def("serialize", [](const Analysis& self) {
        const std::string bytes = format::serialize(self.recording());
        return nb::bytes(bytes.data(), bytes.size());
      });
}

void bind_error(nb::module_& module) {
  module.attr("Error") = nb::steal(PyErr_NewExceptionWithDoc(
      "gpuwhy.Error", "Something that gpuwhy could not do. The message names the cause.", PyExc_RuntimeError, nullptr));
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          PyErr_SetString(static_cast<PyObject*>(type), valid_utf8(error.what()).c_str());
        }
      },
      nb::object(module.attr("Error")).release().ptr());
}

}  // namespace
}  // namespace gpuwhy

NB_MODULE(_core, module) {
  using namespace gpuwhy;  // NOLINT(google-build-using-namespace)
  // A notebook's history holds recordings until the interpreter is gone.
  nb::set_leak_warnings(false);
  bind_error(module);
  bind_analysis(module);
  module.def("load", load_file, nb::arg("path"), nb::arg("columns"), nb::arg("gpus").none());
  module.def("diff", diff);
  module.def("is_recording",
             [](const nb::bytes& start) { return format::is_recording({start.c_str(), start.size()}); });
  module.def("has_known_extension",
             [](const nb::bytes& name) { return has_known_extension({name.c_str(), name.size()}); });
  module.def("known_extensions", known_extensions);
  module.def("format_time", format_time);
  module.def("gpu_limits", gpu_limits, nb::call_guard<nb::gil_scoped_release>());
  module.def("demangle", [](std::string_view symbol) { return valid_utf8(demangle(symbol)); });
  module.def("reason_words", [](std::string_view name) { return std::string(clock_reason_words(name)); });
  module.attr("__version__") = GPUWHY_VERSION;
  module.attr("PLOTTED_METRICS") = plotted_metrics();
  module.attr("CAUSES") = names_of<Cause>(all_causes().size());
  module.attr("DIRECTIONS") = names_of<Direction>();
  module.attr("MEMORY_KINDS") = names_of<MemoryKind>();
  module.attr("MIGRATION_KINDS") = names_of<MigrationKind>();
  module.attr("OPERATION_KINDS") = names_of<OperationKind>();
}
