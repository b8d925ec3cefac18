// One plugin file, loaded once for the life of the process and shared by every handle.
#pragma once

#include <archload/plugin.h>

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "binary/library_facts.hpp"
#include "os/files.hpp"
#include "os/fork_safety.hpp"

namespace archload::host {

// Null for an op from before ABI 3, whose definition ends sooner.
archload_op_fn accepts_of(const archload_op_def& op);

class Variant {
 public:
  // Null, with the reason in `failure`, if the loader or the plugin refuses.
  // `facts` are the file's, and hold a manifest.
  static Variant* load(const std::string& path, LibraryFacts facts, const Strings& site_packages,
                       Judgement& failure);

  // The facts of the code that loading this path gives. The loader answers a path that it has seen
  // with the old code, even if the file was replaced.
  static LibraryFacts facts_of(const std::string& path);

  // A digest of that code.
  static std::string digest_of_code(const std::string& path);

  const std::vector<Schema>& ops() const { return facts_.manifest->ops; }
  // `op` is one of ops().
  const archload_op_def& definition(const Schema& op) const { return *definitions_.at(op.name); }

  // Runs the plugin's init, the first time for each device. Throws HostError.
  void* state_for(archload_device device);

 private:
  Variant(const archload_plugin_table& table, LibraryFacts facts, const std::string& path);

  const archload_plugin_table& table_;
  const LibraryFacts facts_;
  const std::optional<os::FileIdentity> identity_;
  std::map<std::string, const archload_op_def*> definitions_;
  os::Mutex states_mutex_;
  std::map<std::pair<int, int>, void*> states_;
};

}  // namespace archload::host
