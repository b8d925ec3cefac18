#include "audit/baseline.hpp"

#include "audit/conda.hpp"
#include "audit/limits.hpp"
#include "audit/losses.hpp"
#include "audit/wording.hpp"
#include "base/error.hpp"
#include "base/target.hpp"
#include "os/files.hpp"

namespace archload::host::audit {
namespace {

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
  std::vector<Problem> problems;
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
