// A kind of file that can be searched for: how it is named, what makes it fit, and how it loads.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "select/judge.hpp"

namespace archload::host {

enum class Mode {
  kPredict,    // runs and builds nothing
  kLoadFirst,  // the first that loads, and those that add ops to it
  kLoadAll,    // every compiled file, whatever its tier; source only if none of them loads
};

// Judges, and may load, the library that was built from a source candidate.
using TryBuilt = std::function<Judgement(const std::string& library)>;

class Kind {
 public:
  virtual ~Kind() = default;

  // Of a folder's entries, the paths of this kind's files, best first.
  virtual Strings files(const Demands& demands, const std::string& folder, const Strings& entries,
                        Tier tier) const = 0;
  // A file outside every searched folder, tried last; or empty.
  virtual std::string last_resort() const { return ""; }
  // Globs of the libraries that the process will supply.
  virtual Strings provided() const { return {}; }

  // Whether later candidates can add to what the chosen one has.
  virtual bool has_ops() const { return false; }

  // The verdict, if it can be given without reading the file as a library.
  virtual std::optional<Judgement> judge_unread(const Candidate&, const Demands&) const {
    return std::nullopt;
  }
  // For a sound library of the right processor.
  virtual Judgement admit(const LibraryFacts& facts, const Candidate& candidate,
                          const Demands& demands) const {
    return judge(facts, candidate, demands);
  }

  // What follows is for the folders above this one, which can build and load.
  virtual bool has_source() const { return false; }
  virtual Judgement try_source(const Candidate&, const Demands&, Mode, const TryBuilt&) {
    return {};
  }
  // Why it failed, if it did.
  virtual std::optional<Judgement> load(const std::string& /*path*/, LibraryFacts&&,
                                        const Demands&) {
    return std::nullopt;
  }
};

// A library with archload's manifest.
class PluginFiles : public Kind {
 public:
  // The schemas are those of the variants that already serve other devices.
  explicit PluginFiles(std::vector<Schema> schemas_in_use = {})
      : schemas_in_use_(std::move(schemas_in_use)) {}

  Strings files(const Demands& demands, const std::string& folder, const Strings& entries,
                Tier tier) const override;
  bool has_ops() const override { return true; }
  Judgement admit(const LibraryFacts& facts, const Candidate& candidate,
                  const Demands& demands) const override;

 private:
  std::vector<Schema> schemas_in_use_;
};

// PyTorch's libraries, which whoever loads an extension has imported, and then `more`.
Strings with_frameworks(const Strings& more);

}  // namespace archload::host
