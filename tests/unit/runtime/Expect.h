// Assertions on a Status or a Result.
#pragma once

#include <gtest/gtest.h>

#include <string_view>

template <class Outcome>
testing::AssertionResult succeeds(const Outcome &outcome) {
  if (outcome)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << outcome.error().message();
}

template <class Outcome>
testing::AssertionResult failsWith(const Outcome &outcome, std::string_view text) {
  if (outcome)
    return testing::AssertionFailure() << "it succeeded";
  if (outcome.error().message().find(text) == std::string::npos)
    return testing::AssertionFailure() << "the error is: " << outcome.error().message();
  return testing::AssertionSuccess();
}
