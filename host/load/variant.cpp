#include "load/variant.hpp"

#include "base/error.hpp"
#include "cuda/driver.hpp"
#include "jit/digest.hpp"
#include "load/frame.hpp"
#include "load/native_library.hpp"
#include "load/sized.hpp"
#include "os/log.hpp"

namespace archload::host {
namespace {

constexpr std::string_view kOpRecord = "op=";

// The sizes of ABI 1, below which no plugin's structs can be.
constexpr size_t kLeastTableSize = offsetof(archload_plugin_table, init) + sizeof(void*);
constexpr size_t kLeastOpSize = offsetof(archload_op_def, examples) + sizeof(void*);

struct Registry {
  os::Mutex mutex;
  std::map<std::string, Variant*> by_path;
  // Two paths can lead to one library, whose init must still run once for each device.
  std::map<const archload_plugin_table*, Variant*> by_table;
};

// Never destroyed, as other threads can still be calling ops at exit.
Registry& registry() {
  static os::Lazy<Registry> instance;
  return instance.get();
}

Variant* find_loaded(const std::string& path) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().by_path.find(path);
  return found == registry().by_path.end() ? nullptr : found->second;
}

const archload_plugin_table& enter(const os::SharedLibrary& library) {
  const os::ForkGuard guard;  // the entry has a static, whose lock a child would inherit
  auto* entry = library.function<decltype(archload_plugin_entry)>("archload_plugin_entry");
  if (entry == nullptr) fail(ARCHLOAD_UNUSABLE, "does not export archload_plugin_entry");
  const archload_plugin_table* table = entry(ARCHLOAD_ABI_VERSION);
  if (table == nullptr) {
    fail(ARCHLOAD_UNUSABLE, "refused this host, whose plugin ABI is {}", ARCHLOAD_ABI_VERSION);
  }
  if (table->size < kLeastTableSize || table->abi_version < 1 ||
      table->abi_version > ARCHLOAD_ABI_VERSION || table->ops == nullptr) {
    fail(ARCHLOAD_UNUSABLE, "returned a table whose size, ABI version or op list makes no sense");
  }
  if (sets_unknown_field(*table)) {
    fail(ARCHLOAD_UNUSABLE, "returned a table with fields that need a newer archload");
  }
  return *table;
}

}  // namespace

archload_op_fn accepts_of(const archload_op_def& op) {
  return op.size >= offsetof(archload_op_def, accepts) + sizeof op.accepts ? op.accepts : nullptr;
}

Variant::Variant(const archload_plugin_table& table, LibraryFacts facts, const std::string& path)
    : table_(table), facts_(std::move(facts)), identity_(os::identify(path)) {
  for (const archload_op_def* const* next = table.ops; *next != nullptr; ++next) {
    const archload_op_def& op = **next;
    const std::string_view record =
        op.size >= kLeastOpSize && op.record != nullptr ? op.record : "";
    if (!record.starts_with(kOpRecord) || op.call == nullptr) {
      fail(ARCHLOAD_UNUSABLE, "lists an op without a size, a schema or a function");
    }
    const std::string_view schema = record.substr(kOpRecord.size());
    definitions_.emplace(schema.substr(0, schema.find('(')), &op);
  }
  for (const Schema& op : ops()) {
    if (!definitions_.contains(op.name) || definition(op).record + kOpRecord.size() != op.text) {
      fail(ARCHLOAD_UNUSABLE, "declares {} in its manifest, but its table differs", op.name);
    }
    if (op.unreadable.empty() && op.may_decline != (accepts_of(definition(op)) != nullptr)) {
      fail(ARCHLOAD_UNUSABLE, "gives {} only one of `accepts` and ARCHLOAD_DECLARE_DECLINES",
           op.name);
    }
  }
}

Variant* Variant::load(const std::string& path, LibraryFacts facts, const Strings& site_packages,
                       Judgement& failure) {
  if (Variant* loaded = find_loaded(path)) {
    if (loaded->identity_ != os::identify(path)) {
      log_warning("{} has changed since this process loaded it. Restart to run the new code.",
                  printable(path));
    }
    return loaded;
  }
  // The plugin's CUDA runtime asks for the driver by soname, and must get the real one.
  if (facts.manifest && facts.manifest->cuda) driver();

  const LoadResult result = load_library(path, facts.linkage, site_packages);
  if (!result.library) {
    failure = result.failure;
    return nullptr;
  }
  try {
    const archload_plugin_table& table = enter(*result.library);
    const std::lock_guard lock(registry().mutex);
    Variant*& variant = registry().by_table[&table];
    if (variant == nullptr) variant = new Variant(table, std::move(facts), path);
    return registry().by_path[path] = variant;
  } catch (const std::exception& error) {
    failure = {Verdict::kLoadFailed, error.what(), "Report this to the plugin's author."};
    return nullptr;
  }
}

LibraryFacts Variant::facts_of(const std::string& path) {
  const Variant* loaded = find_loaded(path);
  return loaded != nullptr ? loaded->facts_ : read_library(path);
}

std::string Variant::digest_of_code(const std::string& path) {
  const Variant* loaded = find_loaded(path);
  if (loaded == nullptr || loaded->identity_ == os::identify(path)) return digest_of_file(path);
  // Its bytes are gone, and those on disk must not stand for them.
  const os::FileIdentity old = loaded->identity_.value_or(os::FileIdentity{});
  return digest_of(fmt::format("{} {} {} {}.{}", path, old.inode, old.size, old.modified_seconds,
                               old.modified_nanoseconds));
}

void* Variant::state_for(archload_device device) {
  if (table_.init == nullptr) return nullptr;
  const std::lock_guard lock(states_mutex_);
  const std::pair key(device.type, device.index);
  if (const auto found = states_.find(key); found != states_.end()) return found->second;
  Frame frame(device, nullptr, 0, nullptr, nullptr);
  void* state = nullptr;
  const archload_status status = table_.init(&frame.raw, &state);
  if (status != ARCHLOAD_OK) throw HostError(status, frame.error(status));
  return states_[key] = state;
}

}  // namespace archload::host
