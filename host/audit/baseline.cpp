#include "audit/baseline.hpp"

#include <map>
#include <set>

#include "audit/conda.hpp"
#include "audit/kernels.hpp"
#include "audit/library_names.hpp"
#include "audit/limits.hpp"
#include "audit/wording.hpp"
#include "base/error.hpp"
#include "cuda/catalog.hpp"
#include "images/kernels.hpp"
#include "os/files.hpp"
#include "select/file_names.hpp"

namespace archload::host::audit {
namespace {

using Problems = std::vector<Problem>;

// What stays the same from release to release: a wheel's name, Python, system and processor.
std::string lasting_name(const std::string& path) {
  if (is_conda_package(path)) {
    Strings fields = split(os::file_name(path), "-");
    fields.resize(std::max<size_t>(fields.size(), 3) - 2);  // its version and build
    return join(fields, "-");
  }
  if (!is_wheel(path)) return os::file_name(os::absolute_path(path));
  const Strings fields = split(os::file_name(path), "-");
  if (fields.size() < 5) return fields[0];
  const Wheel wheel = wheel_by_name(path);
  return fmt::format("{} {} {} {}", normal_package_name(fields[0]), format_name(wheel.format),
                     wheel.machine, wheel.label);
}

// A wheel for every Python takes over from one for a single Python.
bool is_continued(const std::string& old, const Strings& paths) {
  return std::ranges::any_of(paths, [&](const std::string& path) {
    const Strings abis = wheel_by_name(path).abis;
    return lasting_name(path) == lasting_name(old) &&
           (!is_wheel(old) || abis == wheel_by_name(old).abis || contains(abis, "abi3") ||
            contains(abis, "none"));
  });
}

// UTF-16 without a mark shows by its zeros.
bool is_utf8(const std::string& text) {
  const Json as_json = text;
  return !contains(text, '\0') && as_json.dump(-1, ' ', false, Json::error_handler_t::ignore) ==
                                      as_json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Copying such JSON would overflow the stack. The parser's own callback could tell, but with one it
// takes quadratic time over a list of kernels.
bool nests_too_deeply(std::string_view json) {
  int depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < json.size() && depth <= limits::kBaselineDepth; ++at) {
    const char next = json[at];
    if (next == '\\') ++at;
    if (next == '"') in_string = !in_string;
    if (!in_string && (next == '[' || next == '{')) ++depth;
    if (!in_string && (next == ']' || next == '}') && depth > 0) --depth;
  }
  return depth > limits::kBaselineDepth;
}

// Worst first.
int rank_of(const Json& choice) {
  const std::string coverage = choice.is_null() ? "" : choice.value("coverage", "");
  if (coverage == "sass") return 3;
  if (coverage == "ptx") return 2;
  return coverage == "partial" ? 1 : 0;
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

// Returns whether the baseline served any of these GPUs.
bool find_lost_gpus(const Json& before, const Json& now, const Strings& gpus,
                    const Strings& excluded, Problems& problems) {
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

// A dependency may go once nothing needs it.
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

void find_lost_kernels(const Json& before, const Json& now, const Strings& gpus,
                       const Strings& excluded, Problems& problems) {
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

}  // namespace

Baseline::Baseline(const std::string& file, const std::string& package_path,
                   const Strings& all_paths)
    : file_(file) {
  try {
    const std::string text = os::read_file(file, limits::kBaselineBytes);
    if (nests_too_deeply(text)) refuse("is nested too deeply");
    audit_ = Json::parse(text, nullptr, false);
    if (audit_.is_discarded() && !is_utf8(text)) {
      fail(ARCHLOAD_INVALID_ARGUMENT,
           "The baseline {} is not UTF-8. In PowerShell, write one with `archload audit --json OLD "
           "| Set-Content -Encoding utf8 FILE`.",
           printable(file));
    }
    if (audit_.contains("audits")) {
      Json matching = Json::array();
      for (Json& each : audit_["audits"]) {
        // Said once, with the first package.
        if (package_path == all_paths[0] && !is_continued(each.at("path"), all_paths)) {
          gone_.push_back(os::file_name(each["path"].get<std::string>()));
        }
        if (lasting_name(each.at("path")) == lasting_name(package_path))
          matching.push_back(std::move(each));
      }
      if (matching.empty())
        refuse("has no audit of " + os::file_name(package_path) + " or an earlier release");
      // One release can have a wheel for each Python.
      const auto same_python =
          std::find_if(matching.begin(), matching.end(), [&](const Json& each) {
            return wheel_by_name(each["path"]).abis == wheel_by_name(package_path).abis;
          });
      audit_ = std::move(same_python != matching.end() ? *same_python : matching[0]);
    }
    if (audit_.contains("error")) refuse("is of an audit that failed");
    if (!audit_.at("selection").is_array() || !audit_.at("files").is_array())
      refuse("is not an audit");
    gpus();
  } catch (const os::UnreadableFile& error) {
    refuse(error.what());
  } catch (const Json::exception&) {
    refuse("is not an audit");
  }
}

void Baseline::refuse(const std::string& why) const {
  fail(ARCHLOAD_INVALID_ARGUMENT, "The baseline {} {}. Make one with `archload audit --json OLD`.",
       printable(file_), printable(why));
}

Strings Baseline::gpus() const {
  Strings names;
  for (const Json& selection : audit_["selection"]) {
    for (const auto& [gpu, choice] : selection.at("gpus").items()) {
      if (Arch::from_folder(gpu)) append_unique(names, gpu);
    }
  }
  return names;
}

bool Baseline::has_kernels() const {
  const Json& files = audit_["files"];
  return std::any_of(files.begin(), files.end(),
                     [](const Json& file) { return file.contains("kernels"); });
}

std::vector<Problem> Baseline::losses(const Json& now, const Strings& excluded) const {
  Strings compared = gpus();
  std::erase_if(compared, [&](const std::string& gpu) { return !contains(now["gpus"], gpu); });
  Problems problems;
  try {
    if (!find_lost_gpus(audit_["selection"], now["selection"], compared, excluded, problems) &&
        !(audit_["selection"].empty() && now["selection"].empty())) {
      problems.push_back(
          {"nothing-compared", Severity::kError,
           fmt::format("The baseline {} serves none of the GPUs that are judged now: {}.", file_,
                       join(now["gpus"].get<Strings>(), " "))});
    }
    Strings lost = find_lost_libraries(audit_, now, excluded);
    lost.insert(lost.end(), gone_.begin(), gone_.end());
    if (!lost.empty()) {
      problems.push_back({"lost-file", Severity::kError,
                          fmt::format("The baseline has what is gone now: {}.", some_of(lost))});
    }
    find_lost_kernels(audit_, now, compared, excluded, problems);
  } catch (const Json::exception&) {
    refuse("is not an audit");
  }
  return problems;
}

}  // namespace archload::host::audit
