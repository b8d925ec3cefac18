#include "jit/build_file.hpp"

#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>

#include "jit/build_error.hpp"
#include "os/files.hpp"

namespace archload::host {
namespace {

constexpr uint64_t kLargestBuildFile = 1 << 20;

[[noreturn]] void reject(const std::string& path, const std::string& problem) {
  throw BuildError(fmt::format("cannot be built, as {} {}", path, problem),
                   "That file is a JSON object whose include_dirs, flags, cuda_flags and libraries "
                   "are lists of strings.");
}

nlohmann::json parse(const std::string& path) try {
  Strings keys;
  const auto refuse_repeats = [&](int depth, nlohmann::json::parse_event_t event,
                                  const nlohmann::json& parsed) {
    if (depth != 1 || event != nlohmann::json::parse_event_t::key) return true;
    const auto key = parsed.get<std::string>();
    if (contains(keys, key)) reject(path, "has the key " + in_quotes(key) + " twice");
    keys.push_back(key);
    return true;
  };
  return nlohmann::json::parse(os::read_file(path, kLargestBuildFile), refuse_repeats);
} catch (const os::UnreadableFile& error) {
  reject(path, error.what());
} catch (const nlohmann::json::exception& error) {
  const std::string_view words = error.what();
  reject(path, fmt::format("is not JSON:{}", words.substr(words.find(']') + 1, 200)));
}

}  // namespace

BuildSettings read_build_file(const std::string& path) {
  const nlohmann::json json = parse(path);
  if (!json.is_object()) reject(path, "is not an object");
  BuildSettings settings{.base = os::parent_path(path)};
  const std::map<std::string, Strings*> lists{{"include_dirs", &settings.include_dirs},
                                              {"flags", &settings.flags},
                                              {"cuda_flags", &settings.cuda_flags},
                                              {"libraries", &settings.libraries}};
  for (const auto& [key, value] : json.items()) {
    if (!lists.contains(key)) reject(path, "has the unknown key " + in_quotes(key));
    if (!value.is_array()) reject(path, "has no list under " + in_quotes(key));
    for (const nlohmann::json& item : value) {
      const auto* text = item.get_ptr<const std::string*>();
      if (text == nullptr || text->empty() || text->find('\0') != std::string::npos) {
        reject(path, "has an item that is empty or not text under " + in_quotes(key));
      }
      lists.at(key)->push_back(*text);
    }
  }
  return settings;
}

}  // namespace archload::host
