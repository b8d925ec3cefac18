#include "audit/kernel_table.hpp"

#include <algorithm>
#include <atomic>
#include <deque>
#include <future>
#include <mutex>
#include <thread>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "audit/library.hpp"
#include "binary/limits.hpp"
#include "cuda/coverage.hpp"
#include "images/unpacker.hpp"

namespace archload::host::audit {
namespace {

constexpr unsigned kMostThreads = 16;

struct SeenKernel {
  std::vector<KernelState> states;
  bool has_body = false;
};
using SeenKernels = std::unordered_map<std::string, SeenKernel>;

struct Pick {
  const Image* image = nullptr;
  bool in_doubt = false;
};

// SASS before PTX, then the nearest architecture, then the most specific.
auto preference(const Image& image) {
  const int specific = image.arch.suffix == 'a' ? 2 : (image.arch.suffix == 'f' ? 1 : 0);
  return std::tuple(image.kind == ImageKind::kSass, image.arch.capability, specific);
}

Pick pick_image(const Container& container, const Target& target) {
  Pick pick{.in_doubt = container.has_unknown_entries || !target.gpu};
  if (!target.gpu) return pick;
  for (const Image& image : container.images) {
    const Coverage alone = coverage_of(Container{{image}}, *target.gpu, target.driver);
    if (alone == Coverage::kUnknown) pick.in_doubt = true;
    if (alone != Coverage::kSass && alone != Coverage::kPtx) continue;
    if (pick.image == nullptr || preference(*pick.image) < preference(image)) pick.image = &image;
  }
  if (pick.image != nullptr && pick.image->kind == ImageKind::kSass) pick.in_doubt = false;
  // What the driver would link from relocatable units is not read.
  if (pick.image == nullptr && container.units &&
      coverage_of(container, *target.gpu, target.driver) != Coverage::kNone) {
    pick.in_doubt = true;
  }
  return pick;
}

// One thread's way into the libraries, of which it has one open at a time.
class Reader {
 public:
  Unpacker& of(const std::string& path) {
    if (path_ != &path) {
      file_ = open_with_packs(path);
      path_ = &path;
      if (unpacker_) unpacker_->turn_to(*file_);
    }
    return unpacker_ ? *unpacker_ : unpacker_.emplace(*file_);
  }

 private:
  const std::string* path_ = nullptr;
  std::unique_ptr<Bytes> file_;
  std::optional<Unpacker> unpacker_;
};

// Calls `work(index, reader)` for each index below `count`. This thread takes part.
template <class Work>
void share_out(size_t count, size_t threads, Reader& own, const Work& work) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&](Reader& reader) {
    for (size_t index = next++; index < count; index = next++) work(index, reader);
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(threads, count)) {
    helpers.push_back(std::async(std::launch::async, [&] {
      Reader reader;
      take_turns(reader);
    }));
  }
  take_turns(own);
  for (std::future<void>& helper : helpers) helper.get();
}

class Counter {
 public:
  Counter(Library& library, const std::vector<Target>& targets,
          const std::function<void()>& carry_on)
      : library_(library), targets_(targets), carry_on_(carry_on) {}

  // Several threads may call it at once.
  void count(const Container& container, size_t threads, Reader& own) {
    merge(look_into(container, threads, own));
  }

  void finish() {
    KernelTable table{.unread_images = unread_images_};
    for (auto& [name, seen] : std::exchange(all_, {})) {
      for (KernelState& state : seen.states) {
        if (state == KernelState::kEmpty && !seen.has_body) state = KernelState::kPresent;
        if (state == KernelState::kMissing && !library_.code().complete)
          state = KernelState::kUnknown;
      }
      if (!seen.has_body) table.without_body.insert(name);
      table.kernels.emplace(name, std::move(seen.states));
    }
    library_.kernel_table = std::move(table);
  }

 private:
  SeenKernels look_into(const Container& container, size_t threads, Reader& own) {
    const std::string& path =
        library_.loose_files.empty() ? library_.path : library_.loose_files[container.file].path;
    std::vector<Pick> picks;
    picks.reserve(targets_.size());
    for (const Target& target : targets_) picks.push_back(pick_image(container, target));
    const std::vector<Image>& images = container.images;
    std::vector<std::optional<std::vector<Kernel>>> contents(images.size());
    share_out(images.size(), threads, own, [&](size_t index, Reader& reader) {
      contents[index] = read(images[index], reader.of(path));
    });

    SeenKernels kernels_seen;
    for (size_t index = 0; index < images.size(); ++index) {
      const Image* image = &images[index];
      std::optional<std::vector<Kernel>>& kernels = contents[index];
      if (!kernels) {
        ++unread_images_;
        for (Pick& pick : picks) pick.in_doubt = pick.in_doubt || pick.image == image;
        continue;
      }
      for (Kernel& kernel : *kernels) {
        SeenKernel& seen = kernels_seen[std::move(kernel.name)];
        seen.states.resize(picks.size(), KernelState::kMissing);
        seen.has_body = seen.has_body || !kernel.empty;
        for (size_t target = 0; target < picks.size(); ++target) {
          if (picks[target].image != image) continue;
          seen.states[target] = kernel.empty ? KernelState::kEmpty : KernelState::kPresent;
        }
      }
    }
    for (auto& [name, seen] : kernels_seen) {
      for (size_t target = 0; target < picks.size(); ++target) {
        KernelState& state = seen.states[target];
        if (picks[target].in_doubt) state = std::min(state, KernelState::kUnknown);
      }
    }
    return kernels_seen;
  }

  bool may_unpack(const Image& image) {
    carry_on_();
    unpacked_bytes_ += std::min(image.unpacked_size, limits::kUnpackedImageBytes);
    return unpacked_bytes_ <= limits::kUnpackedLibraryBytes &&
           name_bytes_ <= limits::kKernelNameBytes;
  }

  std::optional<std::vector<Kernel>> read(const Image& image, Unpacker& unpacker) {
    if (!may_unpack(image)) return std::nullopt;
    try {
      std::vector<Kernel> kernels = unpacker.kernels_of(image);
      for (const Kernel& kernel : kernels) name_bytes_ += kernel.name.size() + sizeof kernel;
      return kernels;
    } catch (const BadFile&) {
      return std::nullopt;
    }
  }

  // A template's kernel can be in several containers.
  void merge(SeenKernels kernels_seen) {
    const std::lock_guard lock(mutex_);
    all_.merge(kernels_seen);
    for (const auto& [name, again] : kernels_seen) {
      SeenKernel& seen = all_.at(name);
      seen.has_body = seen.has_body || again.has_body;
      for (size_t target = 0; target < seen.states.size(); ++target) {
        seen.states[target] = std::min(seen.states[target], again.states[target]);
      }
    }
  }

  Library& library_;
  const std::vector<Target>& targets_;
  const std::function<void()>& carry_on_;
  std::atomic<size_t> unread_images_ = 0;
  std::atomic<uint64_t> unpacked_bytes_ = 0;
  std::atomic<uint64_t> name_bytes_ = 0;
  std::mutex mutex_;
  SeenKernels all_;
};

}  // namespace

void list_kernels(std::vector<Library>& libraries, const std::vector<Target>& targets,
                  const std::function<void()>& carry_on) {
  std::deque<Counter> counters;
  std::vector<std::pair<Counter*, const Container*>> tasks;
  for (Library& library : libraries) {
    if (!library.has_device_code()) continue;
    Counter& counter = counters.emplace_back(library, targets, carry_on);
    for (const Container& container : library.facts.code.containers) {
      if (!container.link_stub) tasks.emplace_back(&counter, &container);
    }
    for (const Container& container : library.embedded) tasks.emplace_back(&counter, &container);
  }
  const size_t threads = std::clamp(std::thread::hardware_concurrency(), 1U, kMostThreads);
  Reader own;
  share_out(tasks.size(), threads, own, [&](size_t index, Reader& reader) {
    tasks[index].first->count(*tasks[index].second, threads / tasks.size(), reader);
  });
  for (Counter& counter : counters) counter.finish();
}

Strings kernels_in_state(const KernelTable& table, size_t target, KernelState state) {
  Strings names;
  for (const auto& [name, states] : table.kernels) {
    if (states[target] == state) names.push_back(name);
  }
  return names;
}

}  // namespace archload::host::audit
