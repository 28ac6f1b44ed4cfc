// What lies below the user's line, where that is only a call into a library.
#pragma once

#include <optional>

#include "analyze/statement.hpp"
#include "analyze/structure/stacks.hpp"

namespace gpuwhy::causes {

/// Whether most of the heaviest line's weight is in a library that it calls, or the line is a library's itself.
bool is_in_library(const Recording& recording, const LineTally& lines);

/// The one or two innermost functions of libraries that hold much of the heaviest line's weight. Nothing where that is
/// the line's own, or where its text names them already.
std::optional<Statement> library_functions(const Recording& recording, const LineTally& lines);

/// The share of all the weight that has a frame of that role in its stack.
double share_in(const Recording& recording, const LineTally& lines, Role role);

/// For where no tracer has said which it is.
std::string_view framework_in_stacks(const Recording& recording);

}  // namespace gpuwhy::causes
