#include "audit/baseline.hpp"

#include <map>
#include <set>

#include <boost/locale/encoding_utf.hpp>
#include <cstring>
#include "audit/kernels.hpp"
#include "audit/limits.hpp"
#include "audit/wording.hpp"
#include "base/error.hpp"
#include "images/kernels.hpp"
#include "os/files.hpp"

namespace archload::host::audit {
namespace {

using Problems = std::vector<Problem>;

// What stays the same from release to release: a wheel's name, Python, system and processor.
std::string lasting_name(const std::string& path) {
  if (!is_wheel(path)) return os::file_name(os::absolute_path(path));
  const Strings fields = split(os::file_name(path), "-");
  if (fields.size() < 5) return fields[0];
  const Wheel wheel = wheel_by_name(path);
  return fmt::format("{} {} {}", normal_package_name(fields[0]), format_name(wheel.format),
                     wheel.machine);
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

enum class Service { kNotKnown, kPartial, kFull };

Service service_of(const Json& choice) {
  const std::string coverage = choice.is_null() ? "" : choice.value("coverage", "");
  if (coverage == "sass" || coverage == "ptx") return Service::kFull;
  return coverage == "partial" ? Service::kPartial : Service::kNotKnown;
}

// The same module, wherever it has moved.
const Json* successor_of(const Json& old, const Json& before, const Json& now) {
  const Json* found = nullptr;
  for (const Json& selection : now) {
    if (selection["module"] != old.at("module")) continue;
    if (selection["root"] == old.at("root")) return &selection;
    const bool was_there = std::any_of(before.begin(), before.end(), [&](const Json& other) {
      return other.at("module") == selection["module"] && other.at("root") == selection["root"];
    });
    if (!was_there) found = &selection;
  }
  // With one module on each side, its name may change too.
  return found == nullptr && before.size() == 1 && now.size() == 1 ? &now[0] : found;
}

void find_lost_gpus(const Json& before, const Json& now, const Strings& gpus,
                    const Strings& excluded, Problems& problems) {
  for (const Json& old : before) {
    const Json* successor = successor_of(old, before, now);
    std::map<std::string, Strings> lost;
    for (const std::string& gpu : gpus) {
      const Json was = old.at("gpus").value(gpu, Json());
      const Json is = successor != nullptr ? successor->at("gpus").at(gpu) : Json();
      if (service_of(is) >= service_of(was) || is_excluded(was.at("path"), excluded)) continue;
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
                     successor == nullptr ? "is gone, and so " : "", join(changes, ", "))});
  }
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

// As PowerShell's > writes it.
std::string from_utf16(const std::string& bytes) {
  std::u16string units(bytes.size() / sizeof(char16_t), 0);
  std::memcpy(units.data(), bytes.data(), units.size() * sizeof(char16_t));
  return boost::locale::conv::utf_to_utf<char>(units.substr(1));
}

}  // namespace

Baseline::Baseline(const std::string& file, const std::string& package_path) : file_(file) {
  try {
    std::string text = os::read_file(file, limits::kBaselineBytes);
    if (text.starts_with("\xff\xfe")) text = from_utf16(text);
    if (nests_too_deeply(text)) refuse("is nested too deeply");
    audit_ = Json::parse(text);
    if (audit_.contains("audits")) {
      Json matching = Json::array();
      for (Json& each : audit_["audits"]) {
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
    find_lost_gpus(audit_["selection"], now["selection"], compared, excluded, problems);
    find_lost_kernels(audit_, now, compared, excluded, problems);
  } catch (const Json::exception&) {
    refuse("is not an audit");
  }
  return problems;
}

}  // namespace archload::host::audit
