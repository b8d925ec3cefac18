// The files that a build read. While they hold the same bytes, its library is good.
#pragma once

#include <string>
#include <vector>

#include "jit/recipe.hpp"
#include "os/linux/writing.hpp"

namespace archload::host {

constexpr const char* kNeverMatches = "unknown";

struct Input {
  std::string digest;
  std::string file;  // as Recipe::locate takes it
  bool is_program = false;
  // Size and change time, which spare reading hundreds of system headers. Empty if not relied on.
  std::string stamp{};
};
using Inputs = std::vector<Input>;

// `files` were read, and `watched` would count if they came to exist. Adds the places where a new
// header would hide one of `files`. A file that has changed since `started` gets a digest that
// never matches, as the compiler may have read either content.
Inputs record_inputs(const Recipe& recipe, const Strings& files, const Strings& watched,
                     os::FileTime started);

// Where there are no compilers, their programs, headers and libraries are gone too.
enum class Compilers { kPresent, kGone };

// The path of the first that differs; empty if none does.
std::string first_changed(const Recipe& recipe, const Inputs& inputs,
                          Compilers compilers = Compilers::kPresent);

}  // namespace archload::host
