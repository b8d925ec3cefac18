#include "jit/cache.hpp"

#include "cli/commands.hpp"
#include "cli/output.hpp"

namespace archload::host::cli {
namespace {

template <class Unit>
int64_t whole(os::FileTime::duration duration) {
  return std::chrono::duration_cast<Unit>(duration).count();
}

std::string age_text(os::FileTime time) {
  const int64_t minutes = whole<std::chrono::minutes>(std::chrono::system_clock::now() - time);
  if (minutes < 1) return "just now";
  if (minutes < 120) return fmt::format("{} min ago", minutes);
  return minutes < 48 * 60 ? fmt::format("{} h ago", minutes / 60)
                           : fmt::format("{} days ago", minutes / (24 * 60));
}

}  // namespace

int list_cache(bool json) {
  const Cache cache;
  const std::vector<CacheItem> items = cache.items();
  Json entries = Json::array();
  if (!json) print_line("{}", cache.summary(items));
  size_t width = 0;
  for (const CacheItem& item : items) width = std::max(width, item.name.plugin.size());
  for (const CacheItem& item : items) {
    const std::optional<Record> record = read_record(item.stem);
    entries.push_back(
        {{"name", item.name.plugin},
         {"target", item.name.target},
         {"path", item.stem + kLibrarySuffix},
         {"bytes", item.bytes},
         {"last_used", whole<std::chrono::seconds>(item.last_used.time_since_epoch())},
         {"source", record ? Json(record->source) : Json()},
         {"compiler", record ? Json(record->compiler) : Json()}});
    if (json) continue;
    print_line("  {:<{}}  {:<5}  {:>9}  {:<11}  {}", item.name.plugin, width, item.name.target,
               human_bytes(item.bytes), age_text(item.last_used),
               record ? record->source + " with " + record->compiler : "damaged");
  }
  if (json) {
    print_json({{"path", string_or_null(cache.folder())},
                {"bytes", total_bytes(items)},
                {"limit", cache.limit()},
                {"entries", entries}});
  }
  return kYes;
}

int clear_cache(bool json) {
  const Cache cache;
  const std::vector<CacheItem> removed = cache.clear();
  if (json) {
    print_json({{"path", string_or_null(cache.folder())},
                {"removed", removed.size()},
                {"bytes", total_bytes(removed)}});
  } else {
    print_line("Removed {} ({}) from {}", count_text(removed.size(), "build"),
               human_bytes(total_bytes(removed)), cache.folder());
  }
  return kYes;
}

}  // namespace archload::host::cli
