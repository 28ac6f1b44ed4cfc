#include <unistd.h>

#include "analyze/diagnosis.hpp"
#include "base/error.hpp"
#include "cli/command.hpp"
#include "cli/html_file.hpp"
#include "cli/loader.hpp"
#include "cli/many_files.hpp"
#include "cli/terminal.hpp"
#include "cli/verdict.hpp"
#include "present/job_json.hpp"
#include "present/job_text.hpp"
#include "present/json.hpp"
#include "present/text.hpp"

namespace gpuwhy::cli {
namespace {

class Report : public Command {
 public:
  Description describe() const override {
    return {"report", "Diagnose a recording, or a file of PyTorch, JAX, Nsight Systems, nvprof or nvidia-smi",
            "gpuwhy report train.gpuwhy --last 30s"};
  }

  void declare(Options& options) override {
    options.arguments("FILE", paths_, "The file to diagnose; or the files of a job's ranks, or their folder");
    options.flag("--json", json_, "Write one JSON object");
    options.value(
        "--html", "[OUT]", "Write a page with the timeline: to OUT, or beside FILE; - is standard output",
        [this](const std::string& out) { html_ = out; }, "");
    options.flag("--all", all_, "Show every table in full, and not only what fits one screen");
    declare_part(options, part_);
    loader_.declare(options);
  }

  int run() override {
    if (are_many(paths_)) return report_job();
    if (json_ && html_ == "-") throw Error("--json and --html - would both write to standard output");
    if (html_) write_html(paths_.front(), *html_, part_, loader_);
    if (html_ && !json_) return 0;
    const auto [recording, diagnosis] = diagnose_file(paths_.front(), part_, loader_);
    print(json_ ? json_report(recording, diagnosis)
                : text_report(recording, diagnosis, style_for(STDOUT_FILENO), all_ ? Detail::all : Detail::screen));
    return 0;
  }

 private:
  int report_job() const {
    if (html_) throw Error("--html draws one file at a time: name that of the rank to look at");
    std::map<std::string, std::string> reports;
    const job::Job job = load_job(paths_, loader_, part_, [&](const std::string& path, const Diagnosed& file) {
      if (json_) reports[path] = json_report(file.recording, file.diagnosis);
    });
    print(json_ ? json_report(job, reports)
                : text_report(job, style_for(STDOUT_FILENO), all_ ? Detail::all : Detail::screen));
    return 0;
  }

  std::vector<std::string> paths_;
  bool json_ = false;
  std::optional<std::string> html_;
  bool all_ = false;
  Part part_;
  Loader loader_;
};

}  // namespace

std::unique_ptr<Command> report_command() { return std::make_unique<Report>(); }

}  // namespace gpuwhy::cli
