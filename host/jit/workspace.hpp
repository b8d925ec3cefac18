// The private folder of one build, in which everything that nvcc sees has a plain name.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "jit/recipe.hpp"
#include "os/linux/writing.hpp"

namespace archload::host {

// The start of a plain name among the temporary files. Throws BuildError.
std::string plain_temporary_prefix();

class Workspace {
 public:
  // Starts with `prefix` if that is plain, else it is among the temporary files.
  Workspace(const Recipe& recipe, const std::string& prefix);

  const std::string& path() const { return folder_.path(); }
  std::string file(const std::string& name) const { return path() + "/" + name; }

  // A plain path to the program, whose toolkit is still found one folder up.
  std::string plain_program(const std::string& program);

  // One plain program for a command of any words, such as "ccache g++".
  std::string plain_command(const Strings& command);

  // Writes a file that includes the recipe's unit, after the definitions that are not plain and the
  // forced includes, and returns its path. A link would not do: nvcc hands its source's real path
  // to a shell.
  std::string write_stub(size_t unit) const;

  // A path that the compiler gave, as Recipe::locate takes it. Empty for the workspace's own files.
  // A relative path stays so, as it names another file in another working directory.
  std::string input_name(const std::string& seen) const;

  // A compiler's words, with the author's paths in place of the links and stubs.
  std::string with_real_paths(std::string text) const;

 private:
  void link(const std::string& name, const std::string& target);
  std::string include_line(const std::string& file) const;
  std::string stub_path(size_t unit) const;

  const Recipe& recipe_;
  os::TemporaryFolder folder_;
  std::vector<std::pair<std::string, std::string>> links_;  // both end with a slash
};

}  // namespace archload::host
