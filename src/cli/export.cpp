#include "present/export.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "analyze/analyzer.hpp"
#include "base/error.hpp"
#include "base/prose.hpp"
#include "base/text.hpp"
#include "cli/loader.hpp"
#include "cli/package_command.hpp"
#include "cli/terminal.hpp"
#include "cli/verdict.hpp"
#include "format/writer.hpp"

namespace gpuwhy::cli {
namespace {

std::string one_of(const std::string& given, const std::vector<std::string>& choices) {
  if (std::ranges::count(choices, given) > 0) return given;
  throw Error(fmt::format("'{}' is not one of {}", given, fmt::join(choices, ", ")));
}

/// The last is the Python package's.
std::vector<std::string> format_names(const std::string& prefix = {}) {
  std::vector<std::string> names;
  for (const Exporter* exporter : kExporters) names.push_back(prefix + std::string(exporter->name));
  names.push_back(prefix + "parquet");
  return names;
}

class Export : public Command {
 public:
  Description describe() const override {
    return {"export",
            "Write a recording or another tool's file for Perfetto, Chrome's trace viewer, a spreadsheet or SQL",
            "gpuwhy export train.gpuwhy --to perfetto -o train.pftrace"};
  }

  void declare(Options& options) override {
    options.argument("FILE", path_, "The file to export");
    options.value("--to", "FORMAT", listed(format_names(), ", or ") + " for a folder of tables",
                  [this](const std::string& given) { format_ = one_of(given, format_names()); });
    options.text("-o,--output", "OUT", output_, "Where to write; by default, standard output");
    options.flag("--force", overwrite_, "Overwrite OUT if it exists");
    options.value(
        "--table", "NAME",
        fmt::format("For csv: {}. By default operations, or samples if there are none", fmt::join(csv_tables(), ", ")),
        [this](const std::string& given) { table_ = one_of(given, csv_tables()); });
    declare_part(options, part_, "--until");
    loader_.declare(options);
  }

  int run() override {
    check_request();
    if (format_ == "parquet") write_parquet();
    const Exporter& exporter = **std::ranges::find(kExporters, format_, &Exporter::name);
    if (!output_ && !exporter.not_for_terminal.empty() && isatty(STDOUT_FILENO) != 0)
      throw Error(std::string(exporter.not_for_terminal));
    const Recording recording = load_part(path_, part_, loader_);
    const std::string table = table_.value_or(recording.operations.empty() ? "samples" : "operations");
    const Diagnosis diagnosis = format_ != "csv" || table == "idle" ? diagnose(recording) : Diagnosis{};

    const Fd file = output_ ? format::create_file(*output_, overwrite_) : Fd();
    Output output([&](std::string_view bytes) {
      if (!file) return print(bytes);
      if (!write_all(file.get(), bytes)) throw system_error("cannot write " + *output_);
    });
    exporter.write({recording, diagnosis, table}, output);
    output.flush();
    // An export has no place for these, and without them a hole in it would pass for idle time.
    std::set<std::string> losses;
    for (const Loss& loss : recording.losses) losses.insert(recording.text(loss.name));
    if (!losses.empty()) say(fmt::format("{} is not whole: {}", path_, fmt::join(losses, ", ")));
    return 0;
  }

 private:
  void check_request() {
    if (format_.empty()) throw Error("export needs " + listed(format_names("--to "), " or "));
    if (table_ && format_ != "csv") throw Error("--table goes with --to csv");
    if (output_ == "-") output_.reset();
    if (!output_ && format_ == "parquet")
      throw Error("--to parquet writes a file for each table: name a folder with -o");
    if (std::error_code ignored; output_ && std::filesystem::equivalent(path_, *output_, ignored))
      throw Error(*output_ + " is the file to export: name another for -o");
  }

  /// The Python package does it, with pyarrow.
  [[noreturn]] void write_parquet() const {
    std::vector<std::string> words;
    for (const auto& [flag, time] :
         {std::pair("start", part_.from), std::pair("end", part_.to), std::pair("last", part_.last)}) {
      if (time) words.push_back(fmt::format("--{}-s={}", flag, static_cast<double>(*time) / kSecond));
    }
    if (part_.range) words.push_back("--range=" + *part_.range);
    for (const std::string& column : loader_.options().columns) words.push_back("--column=" + column);
    if (loader_.options().gpus) words.push_back(fmt::format("--gpus={}", *loader_.options().gpus));
    if (overwrite_) words.emplace_back("--force");
    words.insert(words.end(), {"--", path_, *output_});
    become_package_command("parquet", std::move(words));
  }

  std::string path_;
  std::string format_;
  std::optional<std::string> output_;
  std::optional<std::string> table_;
  bool overwrite_ = false;
  Part part_;
  Loader loader_;
};

}  // namespace

std::unique_ptr<Command> export_command() { return std::make_unique<Export>(); }

}  // namespace gpuwhy::cli
