#include "present/job_json.hpp"

#include "analyze/job/cost.hpp"
#include "model/names.hpp"
#include "present/catalog/catalog.hpp"
#include "present/finding_json.hpp"
#include "present/json_values.hpp"

namespace gpuwhy {

namespace {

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
    Json object{{"ranks", Json::array()},          {"pids", Json::array()},
                {"differs", group.differs},        {"state", last.exited ? "exited" : name_of(last.state)},
                {"where", place_json(last.where)}, {"stack", Json::array()}};
    for (const size_t i : group.ranks) {
      object["ranks"].push_back(index_or_null(job.ranks[i].member.rank));
      object["pids"].push_back(job.ranks[i].member.pid);
    }
    for (const Place& frame : last.stack) object["stack"].push_back(place_json(frame));
    object["threads"] = array_of(last.others, [](const job::ThreadPlace& each) {
      return Json{{"pid", each.pid},
                  {"thread", each.thread},
                  {"state", name_of(each.state)},
                  {"where", place_json(each.where)}};
    });
    groups.push_back(std::move(object));
  }
  return {{"duration_ns", job.stall->duration_ns}, {"groups", groups}};
}

Json straggler_object(const job::Job& job) {
  for (const auto* findings : {&job.findings, &job.notes}) {
    const auto finding = std::ranges::find(*findings, Cause::straggler, &Finding::cause);
    if (finding == findings->end()) continue;
    return {{"rank", index_or_null(job.ranks[*job.straggler].member.rank)},
            {"host", text_or_null(finding->host)},
            {"cause", name_of(finding->own_cause)},
            {"where", place_json(finding->where)}};
  }
  return nullptr;
}

Json findings(const std::vector<Finding>& all, const job::Bill& bill) {
  return array_of(all, [&](const Finding& finding) {
    const job::Cost lost = bill.lost_to(finding);
    Json object = finding_json(finding);
    object.update(
        {{"ranks", finding.ranks}, {"lost_gpu_ns", whole(lost.gpu_ns)}, {"lost_energy_j", real(lost.energy_j)}});
    return object;
  });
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
    object["bad_files"].push_back({{"file", file.path}, {"problem", words_for(file.problem)}});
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
              {"notices", words_for_each(job.notices)},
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
    if (object["ending"].is_null() || parse_ending(object["ending"].get<std::string>()) == Ending::succeeded)
      object["ending"] = own["ending"];
  }
  return dump(object, indent);
}

}  // namespace gpuwhy
