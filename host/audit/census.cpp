#include "audit/census.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <mutex>
#include <thread>
#include <tuple>
#include <unordered_map>

#include "audit/unpacker.hpp"
#include "binary/limits.hpp"
#include "select/coverage.hpp"

namespace archload::host::audit {
namespace {

constexpr unsigned kMostThreads = 16;

struct Sighting {
  std::vector<KernelState> states;
  bool has_body = false;
};
using Sightings = std::unordered_map<std::string, Sighting>;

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
    const Coverage alone = coverage_of({{{{image}}}, true}, *target.gpu, target.driver);
    if (alone == Coverage::kUnknown) pick.in_doubt = true;
    if (alone != Coverage::kSass && alone != Coverage::kPtx) continue;
    if (pick.image == nullptr || preference(*pick.image) < preference(image)) pick.image = &image;
  }
  if (pick.image != nullptr && pick.image->kind == ImageKind::kSass) pick.in_doubt = false;
  if (pick.image != nullptr && pick.image->borrowed) pick.in_doubt = true;
  return pick;
}

// Calls `work(index, unpacker)` for each index below `count`. This thread takes part.
template <class Work>
void share_out(size_t count, size_t threads, const std::string& path, Unpacker& own,
               const Work& work) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&](Unpacker& unpacker) {
    for (size_t index = next++; index < count; index = next++) work(index, unpacker);
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(threads, count)) {
    helpers.push_back(std::async(std::launch::async, [&] {
      const FileBytes file(path);  // its cache is for one thread
      Unpacker unpacker(file);
      take_turns(unpacker);
    }));
  }
  take_turns(own);
  for (std::future<void>& helper : helpers) helper.get();
}

class Counter {
 public:
  Counter(const std::string& path, const DeviceCode& code, const std::vector<Target>& targets,
          const std::function<void()>& carry_on)
      : path_(path), code_(code), targets_(targets), carry_on_(carry_on) {}

  Census run() {
    std::vector<const Container*> containers;
    for (const Container& container : code_.containers) {
      if (!container.link_stub) containers.push_back(&container);
    }
    const size_t threads = std::clamp(std::thread::hardware_concurrency(), 1U, kMostThreads);
    const FileBytes file(path_);
    Unpacker own(file);
    share_out(containers.size(), threads, path_, own, [&](size_t index, Unpacker& unpacker) {
      merge(look_into(*containers[index], threads / containers.size(), unpacker));
    });

    Census census{.unread_images = unread_images_};
    for (auto& [name, seen] : all_) {
      for (KernelState& state : seen.states) {
        if (state == KernelState::kEmpty && !seen.has_body) state = KernelState::kPresent;
        if (state == KernelState::kMissing && !code_.complete) state = KernelState::kUnknown;
      }
      census.kernels.emplace(name, std::move(seen.states));
    }
    return census;
  }

 private:
  // Leaves out PTX beside the SASS that was compiled from it, and moves picks to that. It has the
  // same kernels and names them at its start, while PTX must be read to its end.
  std::vector<const Image*> images_to_read(const Container& container, std::vector<Pick>& picks,
                                           Unpacker& unpacker) {
    std::map<Arch, const Image*> sass;
    for (const Image& image : container.images) {
      if (image.kind == ImageKind::kSass) sass.emplace(image.arch, &image);
    }
    std::vector<const Image*> images;
    for (const Image& image : container.images) {
      if (image.borrowed) continue;
      const auto twin =
          image.kind == ImageKind::kPtx ? sass.extract(image.arch) : decltype(sass)::node_type();
      if (!twin || !is_compiled_from(*twin.mapped(), image, unpacker)) {
        images.push_back(&image);
        continue;
      }
      for (Pick& pick : picks) {
        if (pick.image == &image) pick.image = twin.mapped();
      }
    }
    return images;
  }

  bool is_compiled_from(const Image& sass, const Image& ptx, Unpacker& unpacker) {
    try {
      return may_unpack(sass) && unpacker.source_capability_of(sass) == ptx.arch.capability;
    } catch (const BadFile&) {
      return false;
    }
  }

  Sightings look_into(const Container& container, size_t threads, Unpacker& own) {
    std::vector<Pick> picks;
    picks.reserve(targets_.size());
    for (const Target& target : targets_) picks.push_back(pick_image(container, target));
    const std::vector<const Image*> images = images_to_read(container, picks, own);
    std::vector<std::optional<std::vector<Kernel>>> contents(images.size());
    share_out(images.size(), threads, path_, own, [&](size_t index, Unpacker& unpacker) {
      contents[index] = read(*images[index], unpacker);
    });

    Sightings sightings;
    for (size_t index = 0; index < images.size(); ++index) {
      const Image* image = images[index];
      std::optional<std::vector<Kernel>>& kernels = contents[index];
      if (!kernels) {
        ++unread_images_;
        for (Pick& pick : picks) pick.in_doubt = pick.in_doubt || pick.image == image;
        continue;
      }
      for (Kernel& kernel : *kernels) {
        Sighting& seen = sightings[std::move(kernel.name)];
        seen.states.resize(picks.size(), KernelState::kMissing);
        seen.has_body = seen.has_body || !kernel.empty;
        for (size_t target = 0; target < picks.size(); ++target) {
          if (picks[target].image != image) continue;
          seen.states[target] = kernel.empty ? KernelState::kEmpty : KernelState::kPresent;
        }
      }
    }
    for (auto& [name, seen] : sightings) {
      for (size_t target = 0; target < picks.size(); ++target) {
        KernelState& state = seen.states[target];
        if (picks[target].in_doubt) state = std::min(state, KernelState::kUnknown);
      }
    }
    return sightings;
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
  void merge(Sightings sightings) {
    const std::lock_guard lock(mutex_);
    all_.merge(sightings);
    for (const auto& [name, again] : sightings) {
      Sighting& seen = all_.at(name);
      seen.has_body = seen.has_body || again.has_body;
      for (size_t target = 0; target < seen.states.size(); ++target) {
        seen.states[target] = std::min(seen.states[target], again.states[target]);
      }
    }
  }

  const std::string& path_;
  const DeviceCode& code_;
  const std::vector<Target>& targets_;
  const std::function<void()>& carry_on_;
  std::atomic<size_t> unread_images_ = 0;
  std::atomic<uint64_t> unpacked_bytes_ = 0;
  std::atomic<uint64_t> name_bytes_ = 0;
  std::mutex mutex_;
  Sightings all_;
};

}  // namespace

Census take_census(const std::string& path, const DeviceCode& code,
                   const std::vector<Target>& targets, const std::function<void()>& carry_on) {
  return Counter(path, code, targets, carry_on).run();
}

Strings kernels_in_state(const Census& census, size_t target, KernelState state) {
  Strings names;
  for (const auto& [name, states] : census.kernels) {
    if (states[target] == state) names.push_back(name);
  }
  return names;
}

}  // namespace archload::host::audit
