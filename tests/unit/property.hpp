// Property tests. RC_PARAMS="seed=N" repeats a failure.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <sstream>

namespace gpuwhy {

/// From `low` to `high`, both included. It shrinks towards `low`.
template <class Integer>
Integer any_between(Integer low, Integer high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<Integer>(low, high + 1));
}

template <class Property>
void for_all(Property property) {
  const rc::detail::TestResult result = rc::detail::checkTestable(property);
  if (result.is<rc::detail::SuccessResult>()) return;
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  ADD_FAILURE() << message.str();
}

}  // namespace gpuwhy
