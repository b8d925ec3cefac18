// The kinds of file that know nothing of archload.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "select/kind.hpp"

namespace archload::host {

class Foreign : public Kind {
 public:
  Strings provided() const override { return with_frameworks(also_provided); }

  Strings also_provided;
};

// For dlopen, ctypes or torch.ops.load_library.
class PlainLibraries : public Foreign {
 public:
  // Without `cuda`, the newest that the driver can run comes first.
  explicit PlainLibraries(std::optional<Version> cuda = {}) : cuda_(cuda) {}

  Strings files(const Demands& demands, const std::string& folder, const Strings& entries,
                Tier tier) const override;
  Judgement admit(const LibraryFacts& facts, const Candidate& candidate,
                  const Demands& demands) const override;

 private:
  std::optional<Version> cuda_;
};

// `module` is a glob.
bool is_python_entry(const std::string& symbol, const std::string& module);
bool defines_python_module(const std::string& path, const std::string& module);

struct Interpreter {
  // Any version of Python on that system.
  static Interpreter any(Format format);

  Strings suffixes{};           // globs of a module's suffixes, best first
  std::string normal_import{};  // the file that `import NAME` would find
  std::string imported{};       // a file in use, which is then the only one that can win
};

class PythonModules : public Foreign {
 public:
  explicit PythonModules(Interpreter python) : python_(std::move(python)) {}

  Strings files(const Demands& demands, const std::string& folder, const Strings& entries,
                Tier tier) const override;
  std::string last_resort() const override { return python_.normal_import; }
  std::optional<Judgement> judge_unread(const Candidate& candidate,
                                        const Demands& demands) const override;
  Judgement admit(const LibraryFacts& facts, const Candidate& candidate,
                  const Demands& demands) const override;

 protected:
  const Interpreter& python() const { return python_; }

 private:
  Interpreter python_;
};

// What the files of one name are, for `audit` and `explain`, which are not told.
std::unique_ptr<Foreign> foreign_kind_of(const std::vector<Candidate>& files, Format format);

}  // namespace archload::host
