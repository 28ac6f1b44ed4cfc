#include "cli/summary_line.hpp"

#include "base/error.hpp"
#include "present/json_values.hpp"

namespace gpuwhy::cli {
namespace {

// Each struct travels as the array of its fields.
// clang-format off
auto fields(Place& p) { return std::tie(p.label, p.file, p.function, p.source, p.module, p.line); }
auto fields(Quantity& q) { return std::tie(q.name, q.unit, q.number, q.text, q.ids); }
auto fields(Statement& s) { return std::tie(s.name, s.figures); }
auto fields(Finding& f) {
  return std::tie(f.cause, f.saving, f.saving_ns, f.saving_is_bound, f.phase, f.where, f.evidence, f.remedy, f.note_only, f.pid, f.device_index, f.host, f.ranks,
                  f.gpus);
}
auto fields(job::Collective& c) { return std::tie(c.start, c.end, c.exposed, c.tail, c.kind, c.steady); }
auto fields(job::IdleShare& i) { return std::tie(i.cause, i.where, i.share); }
auto fields(job::Gpu& g) { return std::tie(g.key, g.name, g.held_ns, g.steady_ns, g.busy, g.power_w); }
auto fields(job::ThreadPlace& t) { return std::tie(t.pid, t.thread, t.state, t.where); }
auto fields(job::LastSeen& l) {
  return std::tie(l.stack, l.where, l.state, l.stuck_ns, l.quiet_ns, l.utilization_pct, l.exited, l.awaits_ranks,
                  l.awaits_requests, l.stuck_throughout, l.others);
}
auto fields(job::Member& m) {
  return std::tie(m.rank, m.pid, m.device_index, m.host, m.gpu, m.comm_ns, m.hidden_ns, m.collectives, m.compared_ns,
                  m.working, m.exposed, m.hidden, m.holding, m.host_samples, m.comm_line, m.idle_shares, m.last);
}
auto fields(job::Summary& s) {
  return std::tie(s.path, s.job, s.command, s.world_size, s.start, s.duration_ns, s.damaged, s.ranks, s.gpus, s.members,
                  s.findings, s.losses, s.notices);
}
// clang-format on

template <class Value>
concept MayBeUnknown = std::is_same_v<Value, Reading> || std::is_same_v<Value, std::optional<double>>;

template <class Value>
Json packed(const Value& value) {
  if constexpr (requires(Value& each) { fields(each); }) {
    return std::apply([](const auto&... field) { return Json::array({packed(field)...}); },
                      fields(const_cast<Value&>(value)));
  } else if constexpr (MayBeUnknown<Value>) {
    return value ? Json(*value) : Json();
  } else if constexpr (requires { typename Value::mapped_type; }) {
    return array_of(value, [](const auto& entry) { return Json::array({entry.first, packed(entry.second)}); });
  } else if constexpr (requires(Value& list) { list.emplace_back(); }) {
    return array_of(value, [](const auto& each) { return packed(each); });
  } else {
    return value;
  }
}

template <class Value>
void unpack(const Json& json, Value& value) {
  if constexpr (requires { fields(value); }) {
    size_t next = 0;
    std::apply([&](auto&... field) { (unpack(json.at(next++), field), ...); }, fields(value));
  } else if constexpr (MayBeUnknown<Value>) {
    if (!json.is_null()) value = json.get<double>();
  } else if constexpr (requires { typename Value::mapped_type; }) {
    for (const Json& entry : json) unpack(entry.at(1), value[entry.at(0).get<std::string>()]);
  } else if constexpr (requires { value.emplace_back(); }) {
    for (const Json& each : json) unpack(each, value.emplace_back());
  } else {
    json.get_to(value);
  }
}

}  // namespace

std::string encode_summary(const job::Summary& summary) { return dump(packed(summary), -1); }

job::Summary decode_summary(std::string_view line) {
  try {
    job::Summary summary;
    unpack(Json::parse(line), summary);
    return summary;
  } catch (const Json::exception& error) {
    throw Error(std::string("a summary is damaged: ") + error.what());
  }
}

}  // namespace gpuwhy::cli
