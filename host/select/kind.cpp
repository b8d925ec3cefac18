#include "select/kind.hpp"

#include "select/file_names.hpp"

namespace archload::host {

Strings PluginFiles::files(const Demands& demands, const std::string& folder,
                           const Strings& entries, Tier) const {
  return compiled_files(demands.request.name, folder, entries, demands.format);
}

Judgement PluginFiles::admit(const LibraryFacts& facts, const Candidate& candidate,
                             const Demands& demands) const {
  if (!facts.manifest && facts.manifest_problem.empty()) {
    return {Verdict::kNotAPlugin, "has no archload manifest",
            "Install the plugin itself, or build this one with archload_add_plugin."};
  }
  Judgement judgement = judge(facts, candidate, demands);
  if (!judgement.ok()) return judgement;
  for (const Schema& in_use : schemas_in_use_) {
    const Schema* own = find_op(facts.manifest->ops, in_use.name);
    if (own == nullptr || compatible(*own, in_use)) continue;
    return {Verdict::kSchemaMismatch,
            fmt::format("has {}, where the variant in use has {}", own->text, in_use.text),
            "Install every variant from the same release."};
  }
  return judgement;
}

Strings with_frameworks(const Strings& more) {
  Strings globs{"libtorch*", "libc10*", "torch*.dll", "c10*.dll"};
  globs.insert(globs.end(), more.begin(), more.end());
  return globs;
}

}  // namespace archload::host
