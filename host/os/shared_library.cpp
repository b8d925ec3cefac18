#include "os/shared_library.hpp"

#include <dlfcn.h>

#include <boost/dll/shared_library.hpp>
#include <mutex>
#include <vector>

namespace archload::host::os {

SharedLibrary::SharedLibrary(const std::string& absolute_path, Scope scope)
    : library_(std::make_shared<boost::dll::shared_library>()) {
  namespace mode = boost::dll::load_mode;
  boost::dll::fs::error_code error;
  library_->load(absolute_path,
                 mode::rtld_now | (scope == Scope::kGlobal ? mode::rtld_global : mode::rtld_local),
                 error);
  if (!error) return;
  // Boost's code says "Bad file descriptor" whatever happened.
  const char* cause = dlerror();
  throw LoaderError(cause != nullptr ? cause : error.message());
}

void SharedLibrary::keep() {
  static std::mutex mutex;
  // Never destroyed: unloading at exit would race with threads that still run the library's code.
  static auto* const kept = new std::vector<std::shared_ptr<boost::dll::shared_library>>;
  const std::lock_guard lock(mutex);
  kept->push_back(library_);
}

void* SharedLibrary::address(const char* name) const {
  return library_->has(name) ? reinterpret_cast<void*>(&library_->get<void()>(name)) : nullptr;
}

}  // namespace archload::host::os
