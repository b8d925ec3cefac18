#include "jit/inputs.hpp"

#include <set>

#include "jit/digest.hpp"
#include "os/files.hpp"
#include "os/log.hpp"

namespace archload::host {
namespace {

// Longer than any file system's clock takes to tick, so that a later edit must change the stamp.
constexpr std::chrono::seconds kSettledAfter{3};

std::string stamp_of(const os::FileStatus& status) {
  return fmt::format("{}@{}", status.size, status.changed.time_since_epoch().count());
}

Input record_input(const Recipe& recipe, const std::string& file, os::FileTime started) {
  const std::string path = recipe.locate(file);
  // A shared library's code is not copied into the build, and can be a gigabyte.
  const bool is_program = file.ends_with(".so") || os::file_name(file).find(".so.") != file.npos;
  Input input{is_program ? digest_of_program(path) : digest_of_file(path), file, is_program};
  const std::optional<os::FileStatus> status = os::status_of(path);
  if (!status) return input;
  // A time in the future is another machine's clock, not an edit.
  if (status->changed > started && status->changed <= std::chrono::system_clock::now()) {
    input.digest = kNeverMatches;
  } else if (file.starts_with('/') && status->changed < started - kSettledAfter) {
    input.stamp = stamp_of(*status);
  }
  return input;
}

bool is_unchanged(const std::string& path, const Input& input) {
  const std::optional<os::FileStatus> status = os::status_of(path);
  if (!status) return input.digest == kAbsent;
  if (stamp_of(*status) == input.stamp) return true;
  return input.digest == (input.is_program ? digest_of_program(path) : digest_of_file(path));
}

}  // namespace

Inputs record_inputs(const Recipe& recipe, const Strings& files, const Strings& watched,
                     os::FileTime started) {
  const std::set<std::string> read(files.begin(), files.end());
  std::set<std::string> rivals(watched.begin(), watched.end());
  Inputs inputs;
  for (const std::string& file : read) {
    Input& input = inputs.emplace_back(record_input(recipe, file, started));
    if (input.digest == kAbsent) input.digest = kNeverMatches;
    if (recipe.locate(file) == file || contains(recipe.units, file)) continue;
    for (size_t folder = 0; folder < recipe.folders.size(); ++folder) {
      rivals.insert(std::to_string(folder) + file.substr(file.find('/')));
    }
  }
  for (const std::string& file : rivals) {
    if (!read.contains(file)) inputs.push_back(record_input(recipe, file, started));
  }
  // The author's files first: they are the likeliest to differ.
  std::stable_partition(inputs.begin(), inputs.end(),
                        [](const Input& input) { return !input.file.starts_with('/'); });
  return inputs;
}

std::string first_changed(const Recipe& recipe, const Inputs& inputs, Compilers compilers) {
  for (const Input& input : inputs) {
    std::string path = recipe.locate(input.file);
    const bool went_with_compilers = compilers == Compilers::kGone && input.file.starts_with('/') &&
                                     (input.is_program || !os::identify(path));
    if (went_with_compilers || is_unchanged(path, input)) continue;
    log_debug("{} differs from an earlier build of {}", printable(path), recipe.name);
    return path;
  }
  return "";
}

}  // namespace archload::host
