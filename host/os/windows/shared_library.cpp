#include "os/shared_library.hpp"

#include <fmt/core.h>

#include <boost/dll/shared_library.hpp>

#include "os/native_path.hpp"
#include "os/windows/win32.hpp"

namespace archload::host::os {
namespace {

struct KnownRefusal {
  int number;
  const char* cause;
  const char* remedy;
  Refusal refusal = Refusal::kOther;
};

constexpr const char* kMoreMemory = "Free some memory, or let the paging file grow.";
constexpr const char* kAskAdministrator = "Use a signed build, or have an administrator allow it.";
constexpr const char* kItsStartUp =
    "The cause is in the start-up code of that file or of one that it needs: ask its author.";

// From winerror.h. Windows names no file, and its own words are in the user's language.
constexpr KnownRefusal kRefusals[] = {
    {5, "access is denied", "Let this user read and run that file, and those that it needs."},
    {8, "there is not enough memory", kMoreMemory},
    {14, "there is not enough memory", kMoreMemory},
    {32, "another program is writing it", "Wait for the copy or the build to end."},
    {126, "a DLL that it needs was not found", "Put that DLL beside it.", Refusal::kMissingFile},
    {127, "a DLL that it needs lacks a function", "Install the release that it was built with.",
     Refusal::kMissingSymbol},
    {182, "a DLL that it needs lacks a function of some number",
     "Install the release that it was built with."},
    {193, "it, or a DLL that it needs, is damaged or is not for this processor",
     "Install the 64-bit builds again."},
    {206, "its path is too long", "Move it to a folder with a shorter path."},
    {225, "the antivirus has blocked it", "Check the file's origin, and the antivirus's history."},
    {577, "its signature is not accepted", kAskAdministrator},
    {998, "it crashed as it started", kItsStartUp},
    {1114, "it failed as it started", kItsStartUp},
    {1260, "a group policy forbids it", kAskAdministrator},
    {1455, "the paging file is too small", kMoreMemory},
    {4551, "an application control policy forbids it", kAskAdministrator},
    {14001, "an assembly that its manifest names is missing",
     "Install the Visual C++ Redistributable that it was built with; sxstrace names it."}};

LoaderError refusal_of(int number) {
  for (const KnownRefusal& known : kRefusals) {
    if (known.number != number) continue;
    LoaderError error(fmt::format("{} (error {})", known.cause, number), known.remedy);
    error.refusal = known.refusal;
    return error;
  }
  return {fmt::format("{} (error {})", std::system_category().message(number), number),
          "Turn on loader snaps (gflags +sls) to see in a debugger how far the loader gets."};
}

}  // namespace

// Every import names its DLL, so there is no scope to choose.
void SharedLibrary::load(const std::string& absolute_path, Scope) {
  constexpr auto kWithoutWorkingDirectory = static_cast<boost::dll::load_mode::type>(
      LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  // Otherwise a refusal can open a dialog, and wait for a click.
  DWORD previous = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX, &previous);
  boost::dll::fs::error_code error;
  library_->load(to_path(absolute_path).make_preferred(), kWithoutWorkingDirectory, error);
  SetThreadErrorMode(previous, nullptr);
  if (error) throw refusal_of(error.value());
}

}  // namespace archload::host::os
