// Loading through Boost.DLL.
#pragma once

#include <memory>
#include <string>

#include "os/loader_errors.hpp"

namespace boost::dll {
class shared_library;
}

namespace archload::host::os {

// Inspect a file first: loading a truncated library kills the process.
class SharedLibrary {
 public:
  enum class Scope { kLocal, kGlobal };

  // Binds every symbol at once, so that a missing one fails here rather than in a call. Throws
  // LoaderError.
  explicit SharedLibrary(const std::string& absolute_path, Scope scope = Scope::kLocal);

  // Leaves the library loaded for the life of the process.
  void keep();

  // Null if there is no such symbol.
  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(address(name));
  }

 private:
  void load(const std::string& absolute_path, Scope scope);
  void* address(const char* name) const;

  std::shared_ptr<boost::dll::shared_library> library_;
};

}  // namespace archload::host::os
