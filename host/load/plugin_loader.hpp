// Plugins as the walk over candidates builds and loads them.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "dependencies/system.hpp"
#include "load/variant.hpp"
#include "select/kind.hpp"

namespace archload::host {

struct LoadedVariant {
  const Variant* variant = nullptr;
  void* state = nullptr;
  bool fast_math = false;
  std::string source_digest{};  // if it was built on the spot
};

// This process, where a loaded plugin stays what it was, whatever is on disk now.
class PluginHost : public ThisProcess {
 public:
  using ThisProcess::ThisProcess;

  LibraryFacts read(const std::string& path, Depth) const override {
    return Variant::facts_of(path);
  }
};

class PluginLoader : public PluginFiles {
 public:
  // A load initialises `device`, if there is one.
  explicit PluginLoader(std::vector<Schema> schemas_in_use = {},
                        std::optional<archload_device> device = {})
      : PluginFiles(std::move(schemas_in_use)), device_(device) {}

  bool has_source() const override { return true; }
  Judgement try_source(const Candidate& source, const Demands& demands, Mode mode,
                       const TryBuilt& try_built) override;
  std::optional<Judgement> load(const std::string& path, LibraryFacts&& facts,
                                const Demands& demands) override;

  // One for each candidate that loaded.
  const std::vector<LoadedVariant>& loaded() const { return loaded_; }
  // Whether a candidate failed for a reason that may be gone the next time, such as a full disk.
  // Those before the first that loaded do not count.
  bool failure_may_pass() const { return failure_may_pass_; }

 private:
  bool failure_may_pass_ = false;
  std::optional<archload_device> device_;
  std::vector<LoadedVariant> loaded_;
};

}  // namespace archload::host
