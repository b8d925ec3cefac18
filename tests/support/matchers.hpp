// Assertions on messages, without the weight of GoogleMock.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string>

namespace archload::test {

inline testing::AssertionResult mentions(const std::string& text,
                                         std::initializer_list<std::string> parts) {
  for (const std::string& part : parts) {
    if (text.find(part) == std::string::npos) {
      return testing::AssertionFailure() << "\"" << part << "\" is not in:\n" << text;
    }
  }
  return testing::AssertionSuccess() << "all are in:\n" << text;
}

}  // namespace archload::test

#define EXPECT_MENTIONS(text, ...) EXPECT_TRUE(::archload::test::mentions(text, {__VA_ARGS__}))
#define EXPECT_OMITS(text, part) EXPECT_FALSE(::archload::test::mentions(text, {part}))
