#include "cli/command.hpp"

#include <CLI/CLI.hpp>

#include <iostream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/terminal.hpp"
#include "record/child.hpp"

namespace gpuwhy::cli {
namespace {

constexpr int kUsageFailure = 2;
constexpr std::string_view kHelpFlags[] = {"-h", "--help"};

int fail(const std::string& message, int status) {
  say(message);
  return status;
}

/// Throws where the first word is neither a flag nor a command. CLI11 would only call it unexpected.
void check_command(const std::string& word, const std::vector<std::unique_ptr<Command>>& commands) {
  if (word.starts_with('-') && word != "--") return;
  std::string names;
  for (const auto& command : commands) {
    const Description description = command->describe();
    if (description.name == word) return;
    if (!description.hidden) names += (names.empty() ? "" : ", ") + description.name;
  }
  throw CLI::ValidationError("'" + word + "' is not a command. Begin with one of " + names);
}

}  // namespace

void Options::flag(const std::string& names, bool& target, const std::string& help) {
  app_.add_flag(names, target, help);
}

void Options::value(const std::string& names, const std::string& placeholder, const std::string& help,
                    const std::function<void(const std::string&)>& take, const std::optional<std::string>& bare) {
  const auto checked = [=](const std::string& given) {
    try {
      take(given.empty() && bare ? *bare : given);
    } catch (const Error& error) {
      throw CLI::ValidationError(names.substr(names.rfind(',') + 1), error.what());
    }
  };
  CLI::Option* option = app_.add_option_function<std::string>(names, checked, help)->type_name(placeholder);
  if (bare) option->expected(0, 1);
}

void Options::text(const std::string& names, const std::string& placeholder, std::optional<std::string>& target,
                   const std::string& help) {
  value(names, placeholder, help, [&target](const std::string& given) { target = given; });
}

void Options::time(const std::string& names, std::optional<Nanos>& target, const std::string& help) {
  value(names, "TIME", help, [&target](const std::string& given) { target = parse_time(given); });
}

void Options::argument(const std::string& name, std::string& target, const std::string& help) {
  app_.add_option(name, target, help)->required()->type_name("");
}

void Options::arguments(const std::string& name, std::vector<std::string>& target, const std::string& help) {
  app_.add_option(name, target, help)->required()->type_name("");
}

void Options::program(std::vector<std::string>& target) {
  program_ = &target;
  app_.add_option("COMMAND", "The program to run, and its arguments")->type_name("...");
}

void Options::take_program(std::vector<std::string>& words) const {
  if (unparsed_ != nullptr) {
    unparsed_->assign(words.begin() + 1, words.end());
    words.resize(1);
  }
  if (program_ == nullptr) return;
  auto word = words.begin() + 1;
  for (; word != words.end() && word->starts_with('-') && *word != "--"; ++word) {
    const CLI::Option* option = app_.get_option_no_throw(*word);
    if (option == nullptr || option->get_items_expected_min() == 0) continue;
    if (word + 1 == words.end() || word[1] == "--") throw CLI::ValidationError(*word + " needs a value");
    ++word;
  }
  program_->assign(word != words.end() && *word == "--" ? word + 1 : word, words.end());
  words.erase(word, words.end());
  if (program_->empty() && std::ranges::find_first_of(words, kHelpFlags) == words.end()) {
    throw CLI::RequiredError("A program to run");
  }
}

int dispatch(int argc, char** argv) {
  CLI::App app("Tells why an NVIDIA GPU is not working harder: the cause, the line, and what the fix would save.",
               "gpuwhy");
  app.set_version_flag("--version", "gpuwhy " GPUWHY_VERSION);
  app.footer("Example: gpuwhy run -- python train.py");
  app.require_subcommand(0, 1);
  const auto commands = all_commands();
  std::vector<std::string> words(argv + 1, argv + argc);
  for (const auto& command : commands) {
    const Description description = command->describe();
    if (description.by_link && description.name == base_name(argv[0])) words.insert(words.begin(), description.name);
  }
  std::string help = "gpuwhy --help";
  if (!words.empty() && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  try {
    if (!words.empty()) check_command(words[0], commands);
    for (const auto& command : commands) {
      const Description description = command->describe();
      Options options(
          *app.add_subcommand(description.name, description.summary)->footer("Example: " + description.example));
      if (description.hidden) app.get_subcommand(description.name)->group("");
      command->declare(options);
      if (words.empty() || words[0] != description.name) continue;
      help = "gpuwhy " + description.name + " --help";
      options.take_program(words);
    }
    std::ranges::reverse(words);  // As CLI11 takes them.
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    return fail(std::string(error.what()) + " (see `" + help + "`)", kUsageFailure);
  }

  for (const auto& command : commands) {
    if (!app.got_subcommand(command->describe().name)) continue;
    try {
      return command->run();
    } catch (const StartError& error) {
      return fail(error.what(), error.status);
    } catch (const std::exception& error) {
      return fail(error.what(), command->describe().failure_status);
    }
  }
  std::cerr << app.help();
  return kUsageFailure;
}

}  // namespace gpuwhy::cli
