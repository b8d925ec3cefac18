#include "jit/cache.hpp"

#include <charconv>
#include <cmath>
#include <map>

#include "jit/digest.hpp"
#include "os/environment.hpp"
#include "os/files.hpp"
#include "os/linux/file_lock.hpp"
#include "os/log.hpp"
#include "os/process.hpp"
#include "select/judge.hpp"

namespace archload::host {
namespace {

constexpr uint64_t kDefaultLimit = 1'000'000'000;
constexpr double kLargestLimit = 1e18;
// Every load lists the folder.
constexpr size_t kMostItems = 1000;
// Age is the only sign that another machine's build is dead.
constexpr std::chrono::hours kAbandonedAfter{6};
constexpr size_t kLongestName = 100;

std::string folder_in_use() {
  if (std::string named = folder_from_environment("ARCHLOAD_CACHE"); !named.empty()) return named;
  // The XDG specification has relative values ignored.
  if (trim(os::environment("XDG_CACHE_HOME")).starts_with('/')) {
    return os::join_path(folder_from_environment("XDG_CACHE_HOME"), "archload");
  }
  const std::string home = folder_from_environment("HOME");
  return home.empty() ? "" : os::join_path(home, ".cache/archload");
}

uint64_t limit_in_use() {
  const std::string typed = os::environment("ARCHLOAD_CACHE_LIMIT");
  const std::string value = lowercase(trim(typed));
  if (value.empty()) return kDefaultLimit;
  double number = -1;
  const char* const end = value.data() + value.size();
  const char* const rest = std::from_chars(value.data(), end, number).ptr;
  const std::string unit(trim({rest, end}));
  int power = 0;
  for (const std::string letter : {"", "k", "m", "g", "t"}) {
    const bool is_decimal = unit == letter || unit == letter + "b";
    const bool is_binary = power > 0 && (unit == letter + "i" || unit == letter + "ib");
    const double bytes = number * std::pow(is_binary ? 1024 : 1000, power++);
    if ((is_decimal || is_binary) && bytes >= 0 && std::isfinite(bytes)) {
      return static_cast<uint64_t>(std::round(std::min(bytes, kLargestLimit)));
    }
  }
  fail(ARCHLOAD_INVALID_ARGUMENT,
       "ARCHLOAD_CACHE_LIMIT is {}, not a size such as 500M, 1.5G or 2GiB.", in_quotes(typed));
}

Judgement refusal(std::string detail, std::string remedy) {
  return {Verdict::kBuildFailed, std::move(detail), std::move(remedy)};
}

// The folder, or else the one that it would be made in.
std::string nearest_existing(std::string folder) {
  while (!os::identify(folder) && folder != os::parent_path(folder))
    folder = os::parent_path(folder);
  return folder;
}

std::string place_text(const std::string& folder, const std::string& nearest) {
  return "the build cache " + folder +
         (nearest == folder ? "" : " would be in " + nearest + ", which");
}

bool is_intact(const std::string& library, const Record& record) {
  const std::optional<os::FileStatus> status = os::status_of(library);
  return status && !status->owned_by_other && !status->writable_by_others &&
         digest_of_file(library) == record.library_digest;
}

std::string need_of_newer_driver(const std::string& library, const Target& target) {
  if (!target.gpu || !target.driver) return "";
  const LibraryFacts facts = read_library(library);
  const std::optional<Judgement> refusal = check_gpu_code(facts, facts.code, library, target);
  return refusal && refusal->verdict == Verdict::kDriverTooOld ? refusal->detail : "";
}

bool remove_entry(const std::string& stem) {
  return os::remove_all(stem + kRecordSuffix) && os::remove_all(stem + kLibrarySuffix);
}

}  // namespace

Cache::Cache() : folder_(folder_in_use()), limit_(limit_in_use()) {}

std::optional<Judgement> Cache::obstacle_to_loading() const {
  if (folder_.empty()) {
    return refusal("there is no HOME to keep the build cache in",
                   "Set ARCHLOAD_CACHE to a folder of your own.");
  }
  const std::string nearest = nearest_existing(folder_);
  if (const std::optional<os::Mount> mount = os::mount_of(nearest); mount && mount->noexec) {
    return refusal(place_text(folder_, nearest) + " is on a noexec mount",
                   "Set ARCHLOAD_CACHE to a folder that code can be loaded from.");
  }
  const std::optional<os::FileStatus> status = os::status_of(folder_);
  if (!status || !(status->owned_by_other || status->writable_by_others)) {
    if (!os::is_folder(nearest) || os::can_enter(nearest)) return std::nullopt;
    return refusal(place_text(folder_, nearest) + " is closed to this user",
                   "If root filled it, open it with chmod -R a+rX. Or set ARCHLOAD_CACHE to a "
                   "folder of your own.");
  }
  return refusal(
      fmt::format("the build cache {} is {}, who could put code in it", folder_,
                  status->owned_by_other ? "owned by another user" : "writable by other users"),
      status->owned_by_other ? "Set ARCHLOAD_CACHE to a folder of your own."
                             : "Run chmod go-w on it, or set ARCHLOAD_CACHE to a private folder.");
}

std::optional<Judgement> Cache::obstacle_to_building() const {
  const std::string nearest = nearest_existing(folder_);
  if (os::is_folder(nearest) && os::can_write(nearest)) return std::nullopt;
  return refusal(place_text(folder_, nearest) +
                     (os::is_folder(nearest) ? " is read-only" : " is not a folder"),
                 "Set ARCHLOAD_CACHE to a folder that you can write.");
}

std::string Cache::build_prefix(const Recipe& recipe, const std::string& key) const {
  return os::join_path(folder_,
                       join({recipe.name.substr(0, kLongestName), recipe.target_text(), key}, "."));
}

Lookup Cache::find(const Recipe& recipe, const std::string& prefix, const Target& target,
                   const std::optional<std::string>& compilers_digest) const {
  const std::string build = os::file_name(prefix);
  Lookup lookup;
  for (const std::string& name : os::list_folder(folder_)) {
    if (!name.starts_with(build) || !name.ends_with(kRecordSuffix)) continue;
    const std::string stem = os::join_path(folder_, name.substr(0, name.rfind('.')));
    std::optional<Record> record = read_record(stem);
    const std::string library = stem + kLibrarySuffix;
    if (!record) {
      lookup.why_not = "that is damaged, or that this user cannot read (chmod -R a+rX)";
    } else if (compilers_digest && compilers_digest != record->compilers_digest) {
      lookup.why_not = "from other compilers than those in sight";
    } else if (const std::string changed =
                   first_changed(recipe, record->inputs,
                                 compilers_digest ? Compilers::kPresent : Compilers::kGone);
               !changed.empty()) {
      lookup.why_not = "from before " + changed + " changed";
    } else if (!is_intact(library, *record)) {
      log_debug("{} is damaged, and will be built again", printable(library));
      lookup.why_not = "that is damaged, or not this user's to load";
    } else if (const std::string need = need_of_newer_driver(library, target); !need.empty()) {
      lookup.why_not = "that " + need;
    } else {
      return {CachedBuild{library, std::move(*record)}};
    }
  }
  return lookup;
}

CachedBuild Cache::publish(const Recipe& recipe, const std::string& prefix,
                           const Compiled& compiled, const std::string& compiler,
                           const std::string& compilers_digest) const {
  const Record made{digest_of(compiled.library), compilers_digest, recipe.origin, compiler,
                    compiled.inputs};
  const std::string record = made.text();
  const std::string stem = prefix + "." + digest_of(record);
  // Where locks do nothing, others may be renaming the same bytes to the same names: no harm.
  const os::TemporaryFolder staging(work_prefix(prefix));
  const auto put = [&](const std::string& content, const std::string& path) {
    const std::string staged = os::join_path(staging.path(), os::file_name(path));
    os::write_new_file(staged, content, os::Access::kOwner);
    os::replace_file(staged, path);
  };
  put(compiled.library, stem + kLibrarySuffix);
  put(record, stem + kRecordSuffix);
  trim_around(stem);
  return {stem + kLibrarySuffix, made};
}

void Cache::trim_around(const std::string& kept_stem) const {
  std::vector<CacheItem> kept = items();
  std::stable_partition(kept.begin(), kept.end(),
                        [&](const CacheItem& item) { return item.stem == kept_stem; });
  while (kept.size() > 1 && (kept.size() > kMostItems || total_bytes(kept) > limit_)) {
    remove_entry(kept.back().stem);
    kept.pop_back();
  }
  for (const std::string& name : os::list_folder(folder_)) {
    const std::optional<CacheName> parsed = parse_cache_name(name);
    if (!parsed || !parsed->stem.empty()) continue;
    const std::string path = os::join_path(folder_, name);
    const std::optional<os::FileStatus> status = os::status_of(path);
    const bool is_old =
        status && std::chrono::system_clock::now() - status->modified > kAbandonedAfter;
    if (is_old || os::has_ended(parsed->owner)) {
      os::remove_all(path);
    }
  }
}

std::vector<CacheItem> Cache::items() const {
  std::map<std::string, CacheItem> by_stem;
  for (const std::string& name : os::list_folder(folder_)) {
    const std::optional<CacheName> parsed = parse_cache_name(name);
    const std::optional<os::FileStatus> status = os::status_of(os::join_path(folder_, name));
    if (!parsed || parsed->stem.empty() || !status) continue;
    CacheItem& item = by_stem[parsed->stem];
    item = {*parsed, os::join_path(folder_, parsed->stem), item.bytes + status->size,
            std::max(item.last_used, status->modified)};
  }
  std::vector<CacheItem> items;
  items.reserve(by_stem.size());
  for (const auto& [stem, item] : by_stem) items.push_back(item);
  std::sort(items.begin(), items.end(),
            [](const CacheItem& a, const CacheItem& b) { return a.last_used > b.last_used; });
  return items;
}

std::string Cache::summary(const std::vector<CacheItem>& items) const {
  if (folder_.empty()) return "none, as neither ARCHLOAD_CACHE nor HOME is set";
  return fmt::format("{}: {}, {} of {}", folder_, count_text(items.size(), "build"),
                     human_bytes(total_bytes(items)), human_bytes(limit_));
}

std::vector<CacheItem> Cache::clear() const {
  std::vector<CacheItem> removed = items();
  for (const CacheItem& item : removed) {
    if (remove_entry(item.stem)) continue;
    fail(ARCHLOAD_UNUSABLE, "cannot remove {}{}. Check that you can write its folder.", item.stem,
         kLibrarySuffix);
  }
  for (const std::string& name : os::list_folder(folder_)) {
    const std::optional<CacheName> parsed = parse_cache_name(name);
    if (!parsed || !parsed->stem.empty()) continue;
    os::FileLock lock(os::join_path(folder_, parsed->build + kLockSuffix));
    if (lock.try_lock() && !name.ends_with(kLockSuffix))
      os::remove_all(os::join_path(folder_, name));
  }
  return removed;
}

// The record's time, not the library's: a process that has loaded that watches it for changes.
void mark_used(const CachedBuild& build) {
  os::touch(build.library.substr(0, build.library.rfind('.')) + kRecordSuffix);
}

uint64_t total_bytes(const std::vector<CacheItem>& items) {
  uint64_t bytes = 0;
  for (const CacheItem& item : items) bytes += item.bytes;
  return bytes;
}

}  // namespace archload::host
