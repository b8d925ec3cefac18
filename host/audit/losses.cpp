#include "audit/losses.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

#include "audit/kernels.hpp"
#include "audit/library_names.hpp"
#include "cuda/catalog.hpp"
#include "images/kernels.hpp"
#include "os/files.hpp"
#include "select/file_names.hpp"

namespace archload::host::audit {
namespace {

// Worst first.
int rank_of(const Json& choice) {
  const std::string coverage = choice.is_null() ? "" : choice.value("coverage", "");
  if (coverage == "sass") return 3;
  if (coverage == "ptx") return 2;
  return coverage == "partial" ? 1 : 0;
}

// Those that a GPU had, and that the plugin now has for other GPUs alone.
Strings lost_ops(const Json& was, const Json& is) {
  Strings had = was.value("ops", Strings{});
  for (const Json& later : was.value("later", Json::array())) {
    for (const std::string& op : later.value("ops", Strings{})) had.push_back(op);
  }
  Strings lost = is.is_null() ? Strings{} : is.value("lacking_ops", Strings{});
  std::erase_if(lost, [&](const std::string& op) { return !contains(had, op); });
  return lost;
}

// The same module, wherever it has moved. Several where its tag has changed, or was not recorded.
class Successors {
 public:
  Successors(const Json& before, const Json& now) {
    for (const Json& old : before) old_places_.emplace(old.at("module"), old.at("root"));
    for (const Json& selection : now) by_name_[selection["module"]].push_back(&selection);
    // With one module on each side, its name may change too.
    if (before.size() == 1 && now.size() == 1) by_name_[before[0].at("module")] = {&now[0]};
  }

  std::vector<const Json*> of(const Json& old) const {
    const auto namesakes = by_name_.find(old.at("module"));
    if (namesakes == by_name_.end()) return {};
    std::vector<const Json*> found = namesakes->second;
    std::erase_if(found, [&](const Json* now) {
      return (*now)["root"] != old.at("root") &&
             old_places_.contains({(*now)["module"], (*now)["root"]});
    });
    for (const char* key : {"root", "tag"}) {
      const auto differs = [&](const Json* now) { return (*now)[key] != old.value(key, Json(0)); };
      if (!std::ranges::all_of(found, differs)) std::erase_if(found, differs);
    }
    return found;
  }

 private:
  std::set<std::pair<std::string, std::string>> old_places_;
  std::map<std::string, std::vector<const Json*>> by_name_;
};

// Without a hash, a version, or a Python's or a CUDA's tag.
std::string lasting_library_name(const std::string& path) {
  const std::string file = original_soname(os::file_name(path));
  return module_name_of(read_build_name(file).stem +
                        file.substr(std::min(file.find('.'), file.size())));
}

// The lasting names of what an audit's files have under a key.
std::set<std::string> names_under(const Json& audit, const char* key) {
  std::set<std::string> names;
  for (const Json& file : audit.at("files")) {
    for (const Json& name : file.at(key)) names.insert(lasting_library_name(name));
  }
  return names;
}

struct Reach {
  std::string name;
  std::set<std::string> sure;  // the GPUs on which it works
  std::set<std::string> possible;
  std::set<std::string> idle;  // where it is, though it has a body nowhere
  bool tells_of_body = false;
};

// By lasting name, over the whole package, since kernels move between its libraries.
std::map<std::string, Reach> reach_of_kernels(const Json& audit, const Strings& excluded) {
  std::map<std::string, Reach> reaches;
  for (const Json& file : audit.at("files")) {
    if (!file.contains("kernels") || is_excluded(file.at("path"), excluded)) continue;
    const auto users = file.at("used_by").get<Strings>();
    for (const Json& kernel : file["kernels"]) {
      const auto name = kernel.at("name").get<std::string>();
      Reach& reach =
          reaches.try_emplace(lasting_kernel_name(name), Reach{name, {}, {}, {}}).first->second;
      const auto missing = kernel.at("missing").get<Strings>();
      const auto empty = kernel.at("empty").get<Strings>();
      const auto unknown = kernel.at("unknown").get<Strings>();
      reach.tells_of_body = kernel.contains("has_body");
      for (const std::string& gpu : users) {
        if (contains(missing, gpu) || contains(empty, gpu)) continue;
        if (!kernel.value("has_body", true) && !contains(unknown, gpu)) {
          reach.idle.insert(gpu);
          continue;
        }
        reach.possible.insert(gpu);
        if (!contains(unknown, gpu)) reach.sure.insert(gpu);
      }
    }
  }
  return reaches;
}

}  // namespace

bool find_lost_gpus(const Json& before, const Json& now, const Strings& gpus,
                    const Strings& excluded, std::vector<Problem>& problems) {
  const Successors all(before, now);
  bool compared = false;
  for (const Json& old : before) {
    const std::vector<const Json*> successors = all.of(old);
    std::map<std::string, Strings> lost;
    for (const std::string& gpu : gpus) {
      const Json was = old.at("gpus").value(gpu, Json());
      if (rank_of(was) == 0 || is_excluded(was.at("path"), excluded)) continue;
      compared = true;
      const auto worst = std::ranges::min_element(
          successors, {}, [&](const Json* one) { return rank_of(one->at("gpus").at(gpu)); });
      const Json is = worst != successors.end() ? (*worst)->at("gpus").at(gpu) : Json();
      if (const Strings ops = lost_ops(was, is); !ops.empty()) {
        lost["had " + join(ops, ", ")].push_back(gpu);
      }
      if (rank_of(is) >= rank_of(was)) continue;
      lost[fmt::format("was {}, is {}", was.value("coverage", ""),
                       is.is_null() ? "none" : is.value("coverage", ""))]
          .push_back(gpu);
    }
    Strings changes;
    for (const auto& [change, names] : lost)
      changes.push_back(join(names, " ") + " (" + change + ")");
    if (changes.empty()) continue;
    problems.push_back(
        {"lost-gpu", Severity::kError,
         fmt::format("{} {}has lost {}.", old.value("module", ""),
                     successors.empty() ? "is gone, and so " : "", join(changes, ", "))});
  }
  return compared;
}

Strings find_lost_libraries(const Json& before, const Json& now, const Strings& excluded) {
  const std::set<std::string> present = names_under(now, "path");
  const std::set<std::string> was_needed = names_under(before, "needed");
  const std::set<std::string> is_needed = names_under(now, "needed");
  const bool renamed = before["files"].size() == 1 && now["files"].size() == 1;
  Strings lost;
  for (const Json& file : before["files"]) {
    const std::string name = lasting_library_name(file.at("path"));
    if (!renamed && file.value("kind", "library") == "library" && !present.contains(name) &&
        (!was_needed.contains(name) || is_needed.contains(name)) &&
        !is_excluded(file["path"], excluded)) {
      lost.push_back(file["path"]);
    }
  }
  return lost;
}

void find_lost_kernels(const Json& before, const Json& now, const Strings& gpus,
                       const Strings& excluded, std::vector<Problem>& problems) {
  const std::map<std::string, Reach> present = reach_of_kernels(now, excluded);
  std::map<Strings, Strings> lost;
  Strings removed;
  for (const auto& [key, old] : reach_of_kernels(before, excluded)) {
    const auto found = present.find(key);
    Strings on;
    for (const std::string& gpu : gpus) {
      const bool kept =
          found != present.end() && (found->second.possible.contains(gpu) ||
                                     (!old.tells_of_body && found->second.idle.contains(gpu)));
      if (old.sure.contains(gpu) && !kept) on.push_back(gpu);
    }
    if (!on.empty()) (found == present.end() ? removed : lost[on]).push_back(old.name);
  }
  for (const auto& [on, names] : lost) {
    problems.push_back({"lost-kernel", Severity::kError,
                        fmt::format("{} lost {}, now missing or empty there: {}.", join(on, " "),
                                    count_text(names.size(), "kernel"), describe_families(names))});
  }
  if (removed.empty()) return;
  problems.push_back(
      {"removed-kernel", Severity::kError,
       fmt::format("Every GPU lost {}, now removed or given other arguments: {}.",
                   count_text(removed.size(), "kernel"), describe_families(removed))});
}

}  // namespace archload::host::audit
