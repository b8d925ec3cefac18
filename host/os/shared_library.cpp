#include "os/shared_library.hpp"

#include <atomic>
#include <boost/dll/shared_library.hpp>

#include "os/fork_safety.hpp"

namespace archload::host::os {
namespace {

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
  load(absolute_path, scope);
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
