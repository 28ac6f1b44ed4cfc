#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/types.hpp"

namespace CLI {
class App;
}

namespace gpuwhy::cli {

/// gpuwhy's own failure, as `env` and `timeout` number theirs, for commands that otherwise exit as a program did.
constexpr int kOwnFailure = 125;

/// Declares a command's arguments. It stands in for CLI11, whose header takes ten seconds to compile in every file.
class Options {
 public:
  explicit Options(CLI::App& app) : app_(app) {}

  /// `names` is such as "-o,--output".
  void flag(const std::string& names, bool& target, const std::string& help);

  /// `take` may throw `Error`. With `bare`, the value may be left out, and `take` then gets that.
  void value(const std::string& names, const std::string& placeholder, const std::string& help,
             const std::function<void(const std::string&)>& take, const std::optional<std::string>& bare = {});
  void text(const std::string& names, const std::string& placeholder, std::optional<std::string>& target,
            const std::string& help);
  void time(const std::string& names, std::optional<Nanos>& target, const std::string& help);

  /// A required positional argument.
  void argument(const std::string& name, std::string& target, const std::string& help);

  /// One or more.
  void arguments(const std::string& name, std::vector<std::string>& target, const std::string& help);

  /// A program and its arguments: everything from the first positional argument on.
  void program(std::vector<std::string>& target);

  /// Every word after the command's name, for a command that has a syntax of its own.
  void unparsed(std::vector<std::string>& target) { unparsed_ = &target; }

  /// Moves the program from `words`, which start with the command's name, to its target. CLI11 never sees it, since it
  /// gives some words a meaning of its own even after `--`.
  void take_program(std::vector<std::string>& words) const;

 private:
  CLI::App& app_;
  std::vector<std::string>* program_ = nullptr;
  std::vector<std::string>* unparsed_ = nullptr;
};

struct Description {
  std::string name;
  std::string summary;
  std::string example;
  int failure_status = 1;
  bool hidden = false;   ///< Not for people: the help leaves it out.
  bool by_link = false;  ///< It also runs when the executable is called by the command's name, through a link.
};

class Command {
 public:
  virtual ~Command() = default;
  virtual Description describe() const = 0;
  virtual void declare(Options& options) = 0;

  /// Returns the exit status. An `Error` is printed for it.
  virtual int run() = 0;
};

/// Every command, in the order that the help shows them.
std::vector<std::unique_ptr<Command>> all_commands();

/// Parses the command line and runs the command.
int dispatch(int argc, char** argv);

}  // namespace gpuwhy::cli
