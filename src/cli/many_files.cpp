#include "cli/many_files.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "base/error.hpp"
#include "base/os.hpp"
#include "base/units.hpp"
#include "present/catalog/catalog.hpp"

namespace gpuwhy::cli {
namespace {

namespace fs = std::filesystem;

/// The collectives that are kept of all files together, about 160 MB; and the fewest of each.
constexpr size_t kMostCollectives = 4'000'000;
constexpr size_t kFewestCollectives = 1'000;

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::vector<std::string> list_files(const std::vector<std::string>& paths) {
  std::set<std::string> found;
  for (const std::string& path : paths) {
    if (!is_folder(path)) {
      found.insert(path);
      continue;
    }
    std::error_code error;
    size_t count = 0;
    for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
      if (!has_known_extension(entry.path().filename().string()) || !entry.is_regular_file(error)) continue;
      found.insert(entry.path());
      ++count;
    }
    if (count == 0 && error) throw system_error("cannot read " + path, error.value());
    if (count == 0)
      throw Error(path + " holds no " + known_extensions() + " file. `gpuwhy fleet` searches folders within it");
  }
  // A file that is named twice would pass for a second run.
  std::set<fs::path> seen;
  std::vector<std::string> files;
  for (const std::string& path : found) {
    std::error_code error;
    const fs::path real = fs::canonical(path, error);
    if (error || seen.insert(real).second) files.push_back(path);
  }
  return files;
}

void show_progress(size_t done, size_t all) {
  if (isatty(STDERR_FILENO) == 0 || environment("TERM") == "dumb") return;
  write_all(STDERR_FILENO, done < all ? fmt::format("\rReading file {} of {}\x1b[K", done + 1, all) : "\r\x1b[K");
}

}  // namespace

bool are_many(const std::vector<std::string>& paths) { return paths.size() > 1 || is_folder(paths.front()); }

job::Job load_job(const std::vector<std::string>& paths, const Loader& loader, const Part& part,
                  const std::function<void(const std::string&, const Diagnosed&)>& visit) {
  const std::vector<std::string> files = list_files(paths);
  std::vector<job::Summary> summaries;
  std::vector<job::BadFile> unreadable;
  for (const std::string& path : files) {
    show_progress(summaries.size() + unreadable.size(), files.size());
    try {
      const size_t most =
          std::clamp(kMostCollectives / files.size(), kFewestCollectives, AnalyzerOptions().most_collectives);
      const Diagnosed file = diagnose_file(path, part, loader, most);
      visit(path, file);
      summaries.push_back(std::move(*file.diagnosis.summary));
    } catch (const Error& error) {
      const std::string_view problem = error.what();
      unreadable.push_back(
          {path,
           Statement("recorded")
               .text("text", problem.find(path) != std::string::npos ? error.what() : path + ": " + error.what())});
    }
  }
  show_progress(files.size(), files.size());
  if (summaries.empty())
    throw Error(words_for(unreadable.front().problem) + (files.size() > 1 ? "; nor can any of the others" : ""));

  const size_t readable = summaries.size();
  job::Job job = job::diagnose_job(std::move(job::split_runs(std::move(summaries)).back()), std::move(unreadable));
  if (job.files.size() < readable) {
    job.notices.insert(job.notices.begin(), Statement("latest-run").count("files", readable - job.files.size()));
  }
  return job;
}

}  // namespace gpuwhy::cli
