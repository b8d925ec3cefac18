// The folder of built plugins.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "jit/cache_entry.hpp"
#include "jit/compile.hpp"

namespace archload::host {

struct CachedBuild {
  std::string library;
  Record record;
};

struct Lookup {
  std::optional<CachedBuild> build{};
  // If there are only builds that cannot be used, why not. It follows "a build".
  std::string why_not{};
};

struct CacheItem {
  CacheName name;
  std::string stem;  // as a path
  uint64_t bytes = 0;
  os::FileTime last_used{};
};

class Cache {
 public:
  // From the environment. Touches no file. Throws HostError for a value that makes no sense.
  Cache();

  const std::string& folder() const { return folder_; }
  uint64_t limit() const { return limit_; }

  // Why nothing in it may be loaded, and why nothing can be added, with the remedy. Their details
  // are whole clauses. Neither creates the folder.
  std::optional<Judgement> obstacle_to_loading() const;
  std::optional<Judgement> obstacle_to_building() const;

  // The path that a build's lock, work folders and entries all start with.
  std::string build_prefix(const Recipe& recipe, const std::string& key) const;

  // An intact library whose inputs are as they were, and that the target's driver can run. With no
  // `compilers_digest`, whichever compilers made it.
  Lookup find(const Recipe& recipe, const std::string& prefix, const Target& target,
              const std::optional<std::string>& compilers_digest) const;

  // Adds a build, and drops the least recently used ones to stay in bounds. Throws os::WriteError.
  CachedBuild publish(const Recipe& recipe, const std::string& prefix, const Compiled& compiled,
                      const std::string& compiler, const std::string& compilers_digest) const;

  // The most recently used first.
  std::vector<CacheItem> items() const;
  // "/home/me/.cache/archload: 2 builds, 1.9 MB of 1.0 GB"
  std::string summary(const std::vector<CacheItem>& items) const;

  // Leaves only the builds that are running. Returns what it removed; throws if it cannot.
  std::vector<CacheItem> clear() const;

 private:
  void trim_around(const std::string& kept_stem) const;

  std::string folder_;
  uint64_t limit_;
};

void mark_used(const CachedBuild& build);

uint64_t total_bytes(const std::vector<CacheItem>& items);

}  // namespace archload::host
