#include "os/shared_library.hpp"

#include <dlfcn.h>

#include <atomic>
#include <boost/dll/shared_library.hpp>
#include <clocale>

#include "os/fork_safety.hpp"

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

void unload(boost::dll::shared_library* library) {
  const ForkGuard guard;
  delete library;
}

struct Kept {
  std::shared_ptr<boost::dll::shared_library> library;
  Kept* next = nullptr;
};

// Never destroyed: unloading at exit would race with threads that still run the library's code.
// It takes no lock, which a forked child could inherit.
std::atomic<Kept*> kept_libraries{nullptr};

}  // namespace

SharedLibrary::SharedLibrary(const std::string& absolute_path, Scope scope)
    : library_(new boost::dll::shared_library, unload) {
  const ForkGuard guard;
  namespace mode = boost::dll::load_mode;
  boost::dll::fs::error_code error;
  library_->load(absolute_path,
                 mode::rtld_now | (scope == Scope::kGlobal ? mode::rtld_global : mode::rtld_local),
                 error);
  // Boost's code says "Bad file descriptor" whatever happened.
  if (error) throw LoaderError(untranslated_error());
}

void SharedLibrary::keep() {
  auto* const kept = new Kept{library_};
  kept->next = kept_libraries.exchange(kept);
}

void* SharedLibrary::address(const char* name) const {
  const ForkGuard guard;
  return library_->has(name) ? reinterpret_cast<void*>(&library_->get<void()>(name)) : nullptr;
}

}  // namespace archload::host::os
