#include "present/job_json.hpp"

#include "analyze/job/cost.hpp"
#include "base/error.hpp"
#include "model/names.hpp"
#include "present/json_values.hpp"

namespace gpuwhy {

static void to_json(Json& json, Reading value) { json = value ? Json(*value) : Json(); }
static void from_json(const Json& json, Reading& value) { value = json.is_null() ? Reading() : json.get<double>(); }

namespace job {

// A summary travels with each struct as the array of its fields.
// clang-format off
static auto fields(Place& p) { return std::tie(p.text, p.file, p.function, p.source, p.module, p.line); }
static auto fields(Collective& c) { return std::tie(c.start, c.end, c.exposed, c.tail, c.kind, c.steady); }
static auto fields(Habit& h) { return std::tie(h.cause, h.where, h.share); }
static auto fields(Gpu& g) { return std::tie(g.key, g.name, g.held_ns, g.steady_ns, g.busy, g.power_w); }
static auto fields(LastSeen& l) {
  return std::tie(l.stack, l.where, l.state, l.stuck_ns, l.quiet_ns, l.utilization_pct, l.exited, l.awaits_ranks,
                  l.awaits_requests);
}
static auto fields(Member& m) {
  return std::tie(m.rank, m.pid, m.device_index, m.host, m.gpu, m.comm_ns, m.hidden_ns, m.collectives, m.compared_ns,
                  m.working, m.exposed, m.hidden, m.holding, m.host_samples, m.comm_line, m.habits, m.last);
}
static auto fields(Verdict& v) {
  return std::tie(v.cause, v.saving, v.note, v.where, v.headline, v.evidence, v.advice, v.ranks, v.gpus, v.pid,
                  v.device_index, v.host);
}
static auto fields(Summary& s) {
  return std::tie(s.path, s.job, s.command, s.world_size, s.start, s.duration_ns, s.damaged, s.ranks, s.gpus, s.members,
                  s.verdicts, s.losses, s.notices);
}
// clang-format on

template <class Struct>
concept Travels = requires(Struct& value) { fields(value); };

template <Travels Struct>
static void to_json(Json& json, const Struct& value) {
  std::apply([&](const auto&... field) { (json.emplace_back(field), ...); }, fields(const_cast<Struct&>(value)));
}

template <Travels Struct>
static void from_json(const Json& json, Struct& value) {
  size_t next = 0;
  std::apply([&](auto&... field) { (json.at(next++).get_to(field), ...); }, fields(value));
}

}  // namespace job

namespace {

Json where(const job::Place& place) {
  if (place.text.empty()) return nullptr;
  return {{"file", text_or_null(place.file)},
          {"line", known_if(place.line > 0, place.line)},
          {"function", text_or_null(place.function)},
          {"source", text_or_null(place.source)},
          {"module", text_or_null(place.module)}};
}

Json rank_object(const job::Job& job, const job::Rank& rank) {
  const job::Member& member = rank.member;
  const bool measured = rank.is_measured();
  const bool traced = measured || member.comm_ns > 0;
  const bool split = rank.matched || (traced && member.comm_ns == 0);
  return {
      {"rank", index_or_null(member.rank)},
      {"host", text_or_null(member.host)},
      {"pid", known_if(member.pid != 0, member.pid)},
      {"device", index_or_null(member.device_index)},
      {"file", text_or_null(job.files[rank.file].path)},
      {"clock_offset_ns", known_if(rank.matched, rank.clock_offset_ns.value_or(0))},
      {"comm_ns", known_if(traced, member.comm_ns)},
      {"comm_hidden_ns", known_if(traced, member.hidden_ns)},
      {"comm_waiting_ns", known_if(split, rank.waiting_ns)},
      {"comm_transfer_ns", known_if(split, rank.transfer_ns)},
      {"comm_unmatched_ns", known_if(traced, member.comm_ns - member.hidden_ns - rank.waiting_ns - rank.transfer_ns)},
      {"working_share", known_if(measured, real(member.working))},
      {"comm_share", known_if(measured, real(member.exposed))},
      {"waiting_share", known_if(measured && rank.matched, real(rank.waiting))},
      {"transfer_share", known_if(measured && rank.matched, real(rank.transfer))}};
}

Json stall_object(const job::Job& job) {
  if (!job.stall) return nullptr;
  Json groups = Json::array();
  for (const job::StalledGroup& group : job.stall->groups) {
    const job::LastSeen& last = job.ranks[group.ranks.front()].member.last;
    Json object{{"ranks", Json::array()},     {"pids", Json::array()},
                {"differs", group.differs},   {"state", last.exited ? "exited" : name_of(last.state)},
                {"where", where(last.where)}, {"stack", Json::array()}};
    for (const size_t i : group.ranks) {
      object["ranks"].push_back(index_or_null(job.ranks[i].member.rank));
      object["pids"].push_back(job.ranks[i].member.pid);
    }
    for (const job::Place& frame : last.stack) object["stack"].push_back(where(frame));
    groups.push_back(std::move(object));
  }
  return {{"duration_ns", job.stall->duration_ns}, {"groups", groups}};
}

Json straggler_object(const job::Job& job) {
  for (const auto* verdicts : {&job.findings, &job.notes}) {
    const auto verdict = std::ranges::find(*verdicts, Cause::straggler, &job::Verdict::cause);
    if (verdict == verdicts->end()) continue;
    return {{"rank", index_or_null(job.ranks[*job.straggler].member.rank)},
            {"host", text_or_null(verdict->host)},
            {"cause", name_of(verdict->own_cause)},
            {"where", where(verdict->where)}};
  }
  return nullptr;
}

Json findings(const std::vector<job::Verdict>& verdicts, const job::Bill& bill) {
  Json array = Json::array();
  for (const job::Verdict& verdict : verdicts) {
    const job::Cost lost = bill.lost_to(verdict);
    const bool one = verdict.ranks.size() == 1 || (verdict.cause == Cause::straggler && !verdict.ranks.empty());
    array.push_back({{"cause", name_of(verdict.cause)},
                     {"device", index_or_null(verdict.device_index)},
                     {"pid", known_if(verdict.pid != 0, verdict.pid)},
                     {"rank", one ? Json(verdict.ranks.front()) : Json()},
                     {"saving", real(verdict.saving)},
                     {"where", where(verdict.where)},
                     {"headline", verdict.headline},
                     {"evidence", verdict.evidence},
                     {"advice", verdict.advice},
                     {"example", nullptr},
                     {"ranks", verdict.ranks},
                     {"lost_gpu_ns", whole(lost.gpu_ns)},
                     {"lost_energy_j", real(lost.energy_j)}});
  }
  return array;
}

}  // namespace

Json job_object(const job::Job& job) {
  const job::Bill bill(job);
  Json object{{"id", text_or_null(job.id)},
              {"world_size", known_if(job.world_size > 0, job.world_size)},
              {"ranks", Json::array()},
              {"missing_ranks", job.missing_ranks},
              {"bad_files", Json::array()},
              {"straggler", straggler_object(job)},
              {"stall", stall_object(job)},
              {"gpus", bill.gpus()},
              {"gpu_ns", whole(bill.used().gpu_ns)},
              {"energy_j", real(bill.used().energy_j)},
              {"lost_gpu_ns", whole(bill.lost().gpu_ns)},
              {"lost_energy_j", real(bill.lost().energy_j)}};
  for (const job::Rank& rank : job.ranks) object["ranks"].push_back(rank_object(job, rank));
  for (const job::BadFile& file : job.bad_files)
    object["bad_files"].push_back({{"file", file.path}, {"problem", file.problem}});
  return object;
}

std::string json_report(const job::Job& job, const std::map<std::string, std::string>& own_reports, int indent) {
  const job::Bill bill(job);
  Json object{{"schema", 1},
              {"devices", Json::array()},
              {"processes", Json::array()},
              {"findings", findings(job.findings, bill)},
              {"notes", findings(job.notes, bill)},
              {"losses", Json::object()},
              {"notices", job.notices},
              {"source", nullptr},
              {"ending", nullptr},
              {"duration_ns", std::ranges::max(job.files, {}, &job::Summary::duration_ns).duration_ns},
              {"job", job_object(job)},
              {"files", Json::array()}};
  for (const auto& [name, count] : job.losses) object["losses"][name] = whole(count);
  for (const job::Summary& file : job.files) {
    object["files"].push_back({{"file", file.path},
                               {"ranks", file.ranks},
                               {"command", text_or_null(file.command)},
                               {"wall_clock_ns", known_if(file.start != 0, file.start)},
                               {"duration_ns", file.duration_ns}});
    const auto report = own_reports.find(file.path);
    if (report == own_reports.end()) continue;
    Json own = Json::parse(report->second);
    for (const char* table : {"devices", "processes"}) {
      for (Json& row : own[table]) object[table].emplace_back(std::move(row))["file"] = file.path;
    }
    if (object["source"].is_null()) object["source"] = own["source"];
    if (object["ending"].is_null() || object["ending"] == "exited with status 0") object["ending"] = own["ending"];
  }
  return dump(object, indent);
}

std::string encode_summary(const job::Summary& summary) { return dump(summary, -1); }

job::Summary decode_summary(std::string_view line) {
  try {
    return Json::parse(line).get<job::Summary>();
  } catch (const Json::exception& error) {
    throw Error(std::string("a summary is damaged: ") + error.what());
  }
}

}  // namespace gpuwhy
