#include "os/shared_library.hpp"

#include <dlfcn.h>

#include <boost/dll/shared_library.hpp>
#include <clocale>

#include "os/linux/loader_errors.hpp"

namespace archload::host::os {
namespace {

// dlerror translates into the application's language, and the causes are known by their English.
std::string untranslated_error() {
  const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  const locale_t previous = uselocale(plain);
  const char* words = dlerror();
  uselocale(previous);
  freelocale(plain);
  return words != nullptr ? words : "no reason was given";
}

}  // namespace

void SharedLibrary::load(const std::string& absolute_path, Scope scope) {
  namespace mode = boost::dll::load_mode;
  boost::dll::fs::error_code error;
  library_->load(absolute_path,
                 mode::rtld_now | (scope == Scope::kGlobal ? mode::rtld_global : mode::rtld_local),
                 error);
  // Boost's code says "Bad file descriptor" whatever happened.
  if (error) throw read_refusal(untranslated_error());
}

}  // namespace archload::host::os
