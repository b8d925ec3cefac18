#include "pytorch/registry.hpp"

#include <atomic>
#include <map>

#include "jit/digest.hpp"
#include "os/fork_safety.hpp"
#include "pytorch/kernel.hpp"

namespace archload::host::pytorch {
namespace {

// Never freed, as PyTorch can call it for the life of the process.
struct Entry {
  int64_t key;
  Kernel kernel;
  archload_status (*note_failure)();
  const Entry* next;
};

// Chains by key, which only grow at their start, so that a call needs no lock.
constexpr size_t kChains = 1024;
std::atomic<const Entry*> chains[kChains];

struct Registered {
  std::shared_ptr<Plugin> plugin;
  std::string fingerprint;
  std::vector<Schema> ops;
};

os::Mutex registered_mutex;
os::Lazy<std::map<std::pair<std::string, std::string>, Registered>> registered;

const Entry* find_entry(int64_t key) {
  const Entry* entry = chains[static_cast<uint64_t>(key) % kChains].load(std::memory_order_acquire);
  while (entry != nullptr && entry->key != key) entry = entry->next;
  return entry;
}

void run_kernel(Word* stack, uint64_t argument_count, uint64_t /*result_count*/) {
  const Entry* entry = find_entry(static_cast<int64_t>(stack[argument_count - 1]));
  if (entry == nullptr) fail(ARCHLOAD_INVALID_ARGUMENT, "The key must be the number in its name.");
  try {
    entry->kernel.run(stack);
  } catch (...) {
    entry->note_failure();
    throw;
  }
}

// From the name alone, as a compiled model stores it and may run in another process.
int64_t key_of(const std::string& name_space, const Form& form) {
  return std::stoll(digest_of(name_space + "::" + form.name()).substr(0, 15), nullptr, 16);
}

void require_accepted(int32_t status, const std::string& what) {
  if (status != 0) fail(ARCHLOAD_UNUSABLE, "PyTorch refused {}", what);
}

void define_kernels(const Registered& added, const std::string& name_space,
                    archload_status (*note_failure)()) {
  void* definitions = nullptr;
  void* kernels = nullptr;
  require_accepted(shim().open_definitions(name_space.c_str(), "archload", 0, &definitions),
                   name_space);
  require_accepted(
      shim().open_kernels(name_space.c_str(), "CompositeExplicitAutograd", "archload", 0, &kernels),
      name_space);
  for (const Schema& op : added.ops) {
    for (const Form& form : forms_of(op)) {
      const int64_t key = key_of(name_space, form);
      std::atomic<const Entry*>& chain = chains[static_cast<uint64_t>(key) % kChains];
      chain = new Entry{key, Kernel(*added.plugin, form), note_failure, chain};
      const std::string schema = form.schema(key);
      require_accepted(shim().define(definitions, schema.c_str()), schema);
      require_accepted(shim().implement(kernels, form.name().c_str(), run_kernel, kShimVersion),
                       schema);
    }
  }
}

}  // namespace

void register_kernels(const std::shared_ptr<Plugin>& plugin, const std::string& name_space,
                      archload_status (*note_failure)()) {
  if (!is_identifier(name_space)) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "The namespace {} is not an identifier.",
         in_quotes(name_space));
  }
  shim();
  Registered wanted{plugin, plugin->fingerprint(), plugin->declared_ops()};
  std::erase_if(wanted.ops, [](const Schema& op) { return !op.unreadable.empty(); });
  const std::string& name = plugin->request().name;
  const std::string own_space = name_space + "_kernels";

  const std::lock_guard lock(registered_mutex);
  if (const auto known = registered.get().find({name_space, name});
      known != registered.get().end()) {
    if (known->second.fingerprint == wanted.fingerprint) return;
    fail(ARCHLOAD_INVALID_ARGUMENT,
         "torch.ops.{} holds {} with other code or other options. Choose another namespace.",
         name_space, name);
  }
  for (const Schema& op : wanted.ops) {
    if (find_entry(key_of(own_space, forms_of(op).front())) == nullptr) continue;
    fail(ARCHLOAD_INVALID_ARGUMENT, "torch.ops.{} already has {}. Choose another namespace.",
         name_space, op.name);
  }
  define_kernels(registered.get()[{name_space, name}] = std::move(wanted), own_space, note_failure);
}

}  // namespace archload::host::pytorch
