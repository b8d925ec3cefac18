#include "jit/jit.hpp"

#include <map>
#include <mutex>
#include <thread>

#include "base/log.hpp"
#include "binary/library_facts.hpp"
#include "jit/build_error.hpp"
#include "jit/cache.hpp"
#include "jit/digest.hpp"
#include "jit/progress.hpp"
#include "os/file_lock.hpp"
#include "os/files.hpp"
#include "select/judge.hpp"

namespace archload::host {
namespace {

constexpr std::chrono::milliseconds kLockPollInterval{25};

// What this process knows of one build, whichever handle asked for it.
struct Memory {
  std::mutex building;
  std::optional<Judgement> failure;  // guarded by memories_mutex
};

std::mutex memories_mutex;

Memory& memory_of(const std::string& build_prefix) {
  // Never destroyed, as another thread can still be building at exit.
  static auto* const memories = new std::map<std::string, Memory>;
  const std::lock_guard lock(memories_mutex);
  return (*memories)[build_prefix];
}

void refuse_if(const std::optional<Judgement>& reason) {
  if (reason) throw BuildError("cannot be built, as " + reason->detail, reason->remedy);
}

// One candidate for one target. Finding it in the cache starts no process, so its key covers every
// compiler that could be chosen rather than the one that is.
class Job {
 public:
  Job(const Request& request, const Candidate& candidate, const Target& target)
      : request_(request),
        candidate_(candidate),
        target_(target),
        recipe_(make_recipe(request, candidate, target)),
        cxx_(find_cxx_compiler(target.gpu.has_value())),
        nvccs_(target.gpu ? find_nvccs(request.site_packages) : std::vector<Found>{}),
        prefix_(cache_.build_prefix(recipe_, key())) {
    if (recipe_.fast_math && request.precise) {
      const Judgement refused = fast_math_refused();
      throw BuildError(refused.detail, refused.remedy, "", refused.verdict);
    }
    refuse_if(cache_.obstacle_to_loading());
  }

  Judgement predict() const {
    if (const std::optional<CachedBuild> cached = cache_.find(recipe_, prefix_)) {
      Judgement judgement = judge(read_library(cached->library), candidate_, {request_, target_});
      if (judgement.ok()) judgement.detail = "is built already, and " + judgement.detail;
      return judgement;
    }
    return {Verdict::kOk, fmt::format("would be built for {} with {}; {} math",
                                      recipe_.target_text(), prepare().text(), recipe_.math())};
  }

  std::string build() const {
    Memory& memory = memory_of(prefix_);
    const std::lock_guard lock(memory.building);
    std::optional<CachedBuild> built = cache_.find(recipe_, prefix_);
    if (built) {
      log_debug("{} is in the cache: {}", recipe_.name, printable(built->library));
      mark_used(*built);
      return built->library;
    }
    const Toolchain toolchain = prepare();
    try {
      return build_or_await(toolchain).library;
    } catch (const CompileError& error) {
      const std::lock_guard remembering(memories_mutex);
      memory.failure = error.judgement;
      throw;
    }
  }

 private:
  std::string key() const {
    const int driver_major = target_.gpu && target_.driver ? target_.driver->major : 0;
    return digest_of(join({recipe_.fingerprint(), compilers_fingerprint(cxx_, nvccs_),
                           native_machine_name(), std::to_string(driver_major)},
                          "\n"));
  }

  // Throws for everything that is known to stop a build before it starts.
  Toolchain prepare() const {
    const Memory& memory = memory_of(prefix_);
    if (const std::lock_guard lock(memories_mutex); memory.failure) {
      throw BuildError(memory.failure->detail, memory.failure->remedy, memory.failure->output);
    }
    Toolchain toolchain{cxx_, std::nullopt};
    if (target_.gpu) toolchain.nvcc = choose_nvcc(nvccs_, target_);
    refuse_if(cache_.obstacle_to_building());
    return toolchain;
  }

  CachedBuild build_or_await(const Toolchain& toolchain) const {
    os::make_folders(cache_.folder(), os::Access::kOwner);
    refuse_if(cache_.obstacle_to_loading());  // someone else may have made it first
    os::FileLock lock(prefix_ + kLockSuffix);
    const std::string what = recipe_.name + " for " + recipe_.target_text();
    if (!lock.try_lock()) {
      const int holder = lock.holder();
      const Progress waiting(fmt::format("waiting for another process{} that is building {}",
                                         holder != 0 ? fmt::format(" ({})", holder) : "", what));
      while (!lock.try_lock()) std::this_thread::sleep_for(kLockPollInterval);
    }
    if (std::optional<CachedBuild> theirs = cache_.find(recipe_, prefix_)) return *theirs;
    const Progress building(
        fmt::format("building {} with {}, from {}", what, toolchain.text(), recipe_.origin));
    return cache_.publish(recipe_, prefix_, compile(recipe_, toolchain, work_prefix(prefix_)),
                          toolchain.text());
  }

  const Request& request_;
  const Candidate& candidate_;
  const Target& target_;
  const Recipe recipe_;
  const CxxCompiler cxx_;
  const std::vector<Found> nvccs_;
  const Cache cache_;
  const std::string prefix_;
};

// Every failure is this candidate's verdict, so that the next one is tried.
template <class Action>
Build attempt(Action action) try {
  return action();
} catch (const BuildError& error) {
  return {error.judgement, ""};
} catch (const os::WriteError& error) {
  const bool full = error.code() == std::errc::no_space_on_device;
  return {{Verdict::kBuildFailed,
           fmt::format("was not built{}: {}", full ? ", as the disk is full" : "", error.what()),
           full ? "Free some space, or set ARCHLOAD_CACHE to a folder on another disk."
                : "Set ARCHLOAD_CACHE to a folder that you can write."},
          ""};
} catch (const std::runtime_error& error) {
  std::string words = error.what();
  if (words.ends_with('.')) words.pop_back();
  return {{Verdict::kBuildFailed, "cannot be built: " + words}, ""};
}

}  // namespace

Judgement judge_source(const Request& request, const Candidate& candidate, const Target& target) {
  return attempt([&] { return Build{Job(request, candidate, target).predict(), ""}; }).judgement;
}

Build build_source(const Request& request, const Candidate& candidate, const Target& target) {
  return attempt([&] { return Build{{Verdict::kOk}, Job(request, candidate, target).build()}; });
}

}  // namespace archload::host
