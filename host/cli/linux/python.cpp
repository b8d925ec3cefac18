#include "cli/python.hpp"

#include "base/error.hpp"
#include "os/files.hpp"
#include "os/linux/subprocess.hpp"
#include "os/process.hpp"

namespace archload::host::cli {

void run_python(const std::string& module, const Strings& arguments) {
  std::string python(trim(os::environment("ARCHLOAD_PYTHON")));
  if (python.empty()) python = "python3";
  const Strings found = contains(python, '/') ? Strings{python} : os::find_programs(python);
  if (found.empty() || !os::run_program({found[0], "-c", "import archload"}).succeeded) {
    fail(ARCHLOAD_UNUSABLE,
         "this needs a Python that has the archload package, and {} is not one. Run the command as "
         "`python -m archload`, or name such a Python in ARCHLOAD_PYTHON.",
         in_quotes(python));
  }
  Strings command{found[0], "-m", module};
  command.insert(command.end(), arguments.begin(), arguments.end());
  os::replace_process(command);
}

}  // namespace archload::host::cli
