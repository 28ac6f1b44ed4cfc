#include <fmt/format.h>

#include <variant>

#include "base/text.hpp"
#include "nvprof/output/table.hpp"

namespace gpuwhy::nvprof {
namespace {

constexpr size_t kDeviceWidth = 15;
constexpr size_t kPagingWidth = 20;
constexpr size_t kSensorWidth = 20;

struct Event {
  Nanos start;
  std::variant<const Work*, const ApiCall*, const Marker*, const Paging*, const Sensor*> row;
};

Reading rate_of(const Work& work) {
  if (work.end == work.start) return {};
  return std::floor(*work.bytes * 1e9 / static_cast<double>(work.end - work.start));
}

bool has_bytes(const Paging& event) {
  return event.kind != PagingKind::cpu_fault && event.kind != PagingKind::gpu_fault &&
         event.kind != PagingKind::throttle;
}

bool has_length(const Paging& event) {
  return event.kind != PagingKind::cpu_fault && event.kind != PagingKind::thrash && event.kind != PagingKind::map;
}

/// Which groups of columns there are, and the largest values in them.
struct Layout {
  bool transfers = false, children = false, peers = false;
  double duration = 0, static_shared = 0, dynamic_shared = 0, bytes = 0, rate = 0;

  static void raise(double& largest, Reading value) { largest = std::max(largest, value.value_or(0)); }

  void include(const Work* work) {
    transfers |= !work->is_kernel();
    children |= work->kind == WorkKind::child_kernel;
    peers |= work->kind == WorkKind::peer_copy;
    raise(duration, static_cast<double>(work->end - work->start));
    raise(static_shared, work->shape.static_shared_bytes);
    raise(dynamic_shared, work->shape.dynamic_shared_bytes);
    raise(bytes, work->bytes);
    raise(rate, rate_of(*work));
  }
  void include(const ApiCall* call) { raise(duration, static_cast<double>(call->end - call->start)); }
  void include(const void*) {}
};

class Trace {
 public:
  explicit Trace(Printer& out) : out_(out), profile_(out.profile), csv_(out.options.csv), gpu_(out.options.gpu_trace) {
    if (gpu_) gather(profile_.work);
    if (out.options.api_trace) {
      gather(profile_.calls);
      gather(profile_.markers);
      for (const Work& work : profile_.work) launched_[work.correlation] = &work;
      for (const Marker& marker : profile_.markers) {
        if (marker.kind == MarkerKind::start) starts_[marker.id] = &marker;
      }
    }
    for (const Event& event : events_) last_start_ = std::max(last_start_, event.start);
    gather(profile_.sensors);
    gather(profile_.paging);
    std::ranges::stable_sort(events_, {}, &Event::start);
  }

  void print() {
    if (events_.empty()) return out_.line("No kernels were profiled.");
    table_.emplace(out_, columns());
    for (const Event& event : events_) {
      table_->quantity(static_cast<double>(event.start - events_.front().start));
      std::visit([this](const auto* row) { add(*row); }, event.row);
      table_->end_row();
    }
    if (gpu_ && !csv_) print_legend();
  }

 private:
  template <class Row>
  void gather(const std::vector<Row>& rows) {
    for (const Row& row : rows) {
      events_.push_back({when(row).start, &row});
      layout_.include(&row);
    }
  }

  template <class Names>
  size_t width_for(const Names& names) {
    size_t width = 8;
    for (const auto& [key, name] : names) width = std::max(width, out_.text(name).size());
    return width;
  }

  std::vector<Column> columns() {
    const auto last_start = static_cast<double>(std::max<Nanos>(last_start_ - events_.front().start, 0));
    std::vector<Column> all{{"Start", 8, Measure::time, last_start}, {"Duration", 8, Measure::time, layout_.duration}};
    const auto add_if = [&](bool wanted, std::initializer_list<Column> more) {
      if (wanted) all.insert(all.end(), more);
    };
    const size_t context_width = width_for(profile_.context_names);
    add_if(gpu_ && !csv_, {{"Grid Size", 19}, {"Block Size", 14}});
    add_if(gpu_ && csv_, {{"Grid X"}, {"Grid Y"}, {"Grid Z"}, {"Block X"}, {"Block Y"}, {"Block Z"}});
    add_if(gpu_, {{csv_ ? "Registers Per Thread" : "Regs*", 8},
                  {csv_ ? "Static SMem" : "SSMem*", 8, Measure::bytes, layout_.static_shared},
                  {csv_ ? "Dynamic SMem" : "DSMem*", 8, Measure::bytes, layout_.dynamic_shared}});
    add_if(layout_.transfers, {{"Size", 8, Measure::bytes, layout_.bytes},
                               {"Throughput", 10, Measure::rate, layout_.rate},
                               {"SrcMemType", 10},
                               {"DstMemType", 10}});
    add_if(gpu_, {{"Device", kDeviceWidth}, {"Context", context_width}, {"Stream", width_for(profile_.stream_names)}});
    add_if(layout_.children, {{"ID", 10}, {"Parent ID", 10}});
    add_if(layout_.children && !csv_, {{"Parent Block", 19}});
    add_if(layout_.children && csv_, {{"Parent Block X"}, {"Parent Block Y"}, {"Parent Block Z"}});
    add_if(
        layout_.peers,
        {{"Src Dev", kDeviceWidth}, {"Src Ctx", context_width}, {"Dst Dev", kDeviceWidth}, {"Dst Ctx", context_width}});
    add_if(!profile_.sensors.empty(), {{"System", kSensorWidth}});
    add_if(!profile_.paging.empty(), {{"Unified Memory", kPagingWidth, Measure::bytes}});
    add_if(!profile_.paging.empty() && gpu_, {{"Virtual Address", 15}});
    between_ = all.size() - 2;
    add_if(true, {{"Name", 4}});
    add_if(csv_, {{"Correlation_ID"}});
    return all;
  }

  size_t triple_cells() const { return csv_ ? 3 : 1; }
  size_t shape_cells() const { return (2 * triple_cells()) + 3; }
  size_t transfer_cells() const { return layout_.transfers ? 4 : 0; }
  size_t family_cells() const { return layout_.children ? 2 + triple_cells() : 0; }
  size_t peer_cells() const { return layout_.peers ? 4 : 0; }
  size_t sensor_cells() const { return profile_.sensors.empty() ? 0 : 1; }
  size_t paging_cells() const { return profile_.paging.empty() ? 0 : gpu_ ? 2 : 1; }

  void add_triple(const std::array<uint32_t, 3>& values) {
    if (!csv_) table_->text(fmt::format("({})", fmt::join(values, " ")));
    for (size_t i = 0; csv_ && i < values.size(); ++i) table_->integer(values[i]);
  }

  void add_memory_kind(MemoryKind kind) {
    constexpr std::string_view kNames[] = {"Unknown", "Pageable", "Pinned", "Device", "Array", "Managed"};
    kind <= MemoryKind::managed ? table_->text(kNames[static_cast<size_t>(kind)]) : table_->blank();
  }

  void add_device(const std::string& name) { table_->text(csv_ ? name : name.substr(0, kDeviceWidth)); }

  template <class Names>
  void add_named(const Names& names, const typename Names::key_type& key, uint32_t number) {
    const auto found = names.find(key);
    table_->text(found != names.end() ? out_.text(found->second) : std::to_string(number));
  }

  void add_place(Place place) {
    add_device(out_.device(place.device));
    add_named(profile_.context_names, place.context, place.context);
  }

  void add_name(std::string_view name, std::optional<uint32_t> correlation = {}) {
    table_->text(name);
    if (csv_) correlation ? table_->integer(*correlation) : table_->blank();
  }

  std::string numbered_name(const Work& work) {
    return fmt::format("{} [{}]", out_.name(work), static_cast<int32_t>(work.correlation));
  }

  static bool is_launched_kernel(const Work& work) { return work.is_kernel() && work.kind != WorkKind::child_kernel; }

  void add_kernel(const Shape& shape) {
    if (shape.blocks() == 0) {
      table_->blank(shape_cells());
    } else {
      add_triple({shape.grid_x, shape.grid_y, shape.grid_z});
      add_triple({shape.block_x, shape.block_y, shape.block_z});
      table_->integer(shape.registers).quantity(shape.static_shared_bytes).quantity(shape.dynamic_shared_bytes);
    }
    table_->blank(transfer_cells());
  }

  void add_transfer(const Work& work) {
    table_->blank(shape_cells()).quantity(work.bytes).quantity(rate_of(work));
    if (work.kind != WorkKind::memset) add_memory_kind(work.source);
    add_memory_kind(work.destination);
    if (work.kind == WorkKind::memset) table_->blank();
  }

  void add_family(const Work& work) {
    if (work.kind == WorkKind::child_kernel) {
      table_->integer(work.grid).integer(work.parent_grid);
      add_triple(work.parent_block);
    } else if (work.is_kernel() && layout_.children) {
      table_->integer(work.grid).blank(family_cells() - 1);
    } else {
      table_->blank(family_cells());
    }
  }

  void add(const Work& work) {
    table_->quantity(static_cast<double>(work.end - work.start));
    work.is_kernel() ? add_kernel(work.shape) : add_transfer(work);
    add_place(work.place);
    add_named(profile_.stream_names, {work.place.context, work.stream}, work.stream);
    add_family(work);
    if (work.kind == WorkKind::peer_copy) {
      add_place(work.from);
      add_place(work.to);
    } else {
      table_->blank(peer_cells());
    }
    table_->blank(sensor_cells() + paging_cells());
    add_name(!csv_ && is_launched_kernel(work) ? numbered_name(work) : out_.name(work), work.correlation);
  }

  void add(const ApiCall& call) {
    table_->quantity(static_cast<double>(call.end - call.start)).blank(between_);
    const auto work = launched_.find(call.correlation);
    if (csv_ || work == launched_.end() || !is_launched_kernel(*work->second)) {
      return add_name(out_.text(call.name), call.correlation);
    }
    add_name(trim(fmt::format("{} ({})", out_.text(call.name), numbered_name(*work->second)).substr(0, kShortName)));
  }

  void add(const Marker& marker) {
    const bool ends = marker.kind == MarkerKind::end;
    const auto start = ends ? starts_.find(marker.id) : starts_.end();
    const Marker& named = start != starts_.end() ? *start->second : marker;
    table_->blank(1 + between_);
    add_name(fmt::format("[{}] {} (Domain: {})",
                         marker.kind == MarkerKind::mark ? "Marker"
                         : ends                          ? "Range end"
                                                         : "Range start",
                         named.kind == MarkerKind::end ? "(null)" : out_.text_or_unnamed(named.name),
                         out_.text_or_unnamed(named.domain)));
  }

  /// The columns of GPU work, for a row that is none.
  void add_only_devices(const std::vector<uint32_t>& devices) {
    if (!gpu_) return;
    table_->blank(shape_cells() + transfer_cells());
    std::string names;
    for (const uint32_t device : devices) names += (names.empty() ? "" : ", ") + out_.device(device);
    if (!names.empty()) add_device(names);
    table_->blank((names.empty() ? 3 : 2) + family_cells() + peer_cells());
  }

  void add(const Sensor& sensor) {
    constexpr std::string_view kNames[] = {"", "[SM/Memory Clock (MHz)]", "[Temperature (C)]", "[Power/Limit (mW)]",
                                           "[Fan Speed (%)]"};
    const bool pair = sensor.kind == SensorKind::clocks || sensor.kind == SensorKind::power;
    table_->blank();
    add_only_devices({sensor.device});
    table_->text(pair ? fmt::format("{}/{}", sensor.values[0], sensor.values[1]) : std::to_string(sensor.values[0]));
    table_->blank(paging_cells());
    add_name(kNames[static_cast<size_t>(sensor.kind)]);
  }

  void add(const Paging& event) {
    constexpr std::string_view kNames[] = {"",
                                           "Memcpy HtoD",
                                           "Memcpy DtoH",
                                           "CPU page faults",
                                           "GPU page faults",
                                           "page thrash",
                                           "page throttle",
                                           "remote map",
                                           "Memcpy DtoD"};
    table_->quantity(has_length(event) ? static_cast<double>(event.end - event.start) : Reading());
    add_only_devices(devices_of(profile_, event));
    table_->blank(sensor_cells());
    if (has_bytes(event)) table_->quantity(static_cast<double>(event.value));
    if (event.kind == PagingKind::cpu_fault) table_->text(fmt::format("PC {:#x}", event.value));
    if (event.kind == PagingKind::gpu_fault) table_->text(std::to_string(event.value));
    if (event.kind == PagingKind::throttle) table_->blank();
    if (gpu_) event.address != 0 ? table_->text(fmt::format("{:#x}", event.address)) : table_->blank();
    add_name(fmt::format("[Unified Memory {}]", kNames[static_cast<size_t>(event.kind)]));
  }

  void print_legend() {
    out_.line();
    out_.line(
        "Regs: Number of registers used per CUDA thread. This number includes registers used internally by the CUDA "
        "driver and/or tools and can be more than what the compiler shows.");
    out_.line("SSMem: Static shared memory allocated per CUDA block.");
    out_.line("DSMem: Dynamic shared memory allocated per CUDA block.");
    if (!layout_.transfers) return;
    out_.line("SrcMemType: The type of source memory accessed by memory operation/copy");
    out_.line("DstMemType: The type of destination memory accessed by memory operation/copy");
  }

  Printer& out_;
  const Profile& profile_;
  bool csv_;
  bool gpu_;
  std::vector<Event> events_;
  Layout layout_;
  Nanos last_start_ = 0;  ///< Decides a unit, in which sensors and unified memory have no say.
  size_t between_ = 0;    ///< The number of columns between the duration and the name.
  std::optional<Table> table_;
  std::unordered_map<uint32_t, const Work*> launched_;
  std::unordered_map<uint32_t, const Marker*> starts_;
};

}  // namespace

void print_trace(Printer& out) { Trace(out).print(); }

}  // namespace gpuwhy::nvprof
