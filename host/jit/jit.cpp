#include "jit/jit.hpp"

#include <map>
#include <memory>

#include "binary/library_facts.hpp"
#include "dependencies/system.hpp"
#include "jit/build_error.hpp"
#include "jit/cache.hpp"
#include "jit/digest.hpp"
#include "jit/progress.hpp"
#include "jit/trial_build.hpp"
#include "os/files.hpp"
#include "os/linux/file_lock.hpp"
#include "os/log.hpp"
#include "os/waiting.hpp"
#include "select/judge.hpp"

namespace archload::host {
namespace {

constexpr int kMostBuildsPerLoad = 3;

// What this process knows of one build, whichever handle asked for it.
struct Memory {
  os::Task building;
  // By the candidate's path, which the words name. Guarded by memories_mutex.
  std::map<std::string, std::shared_ptr<const CompileError>> failures;
};

os::Mutex memories_mutex;
os::Lazy<std::map<std::string, Memory>> memories;

Memory& memory_of(const std::string& build_prefix) {
  const std::lock_guard lock(memories_mutex);
  return memories.get()[build_prefix];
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

  Judgement predict(const TryBuilt& judge_built) const {
    if (const std::optional<CachedBuild> cached = cache_.find(recipe_, prefix_)) {
      Judgement judgement = judge_built(cached->library);
      if (judgement.ok()) judgement.detail = "is built already, and " + judgement.detail;
      if (judgement.ok() || os::is_file(cached->library)) return judgement;
    }
    std::string detail;
    with_toolchain([&](const Toolchain& toolchain) {
      detail = fmt::format("would be built for {} with {}; {} math", recipe_.target_text(),
                           toolchain.text(), recipe_.math());
    });
    return {Verdict::kOk, detail};
  }

  Build build() const {
    const os::Turn turn(memory_of(prefix_).building);
    std::optional<CachedBuild> built = cache_.find(recipe_, prefix_);
    if (built) {
      log_debug("{} is in the cache: {}", recipe_.name, printable(built->library));
      mark_used(*built);
      return describe(*built);
    }
    // Kept from one toolchain to the next, so that those who wait don't each try the broken one.
    os::FileLock lock(prefix_ + kLockSuffix);
    with_toolchain([&](const Toolchain& toolchain) {
      acquire(lock);
      built = cache_.find(recipe_, prefix_);
      if (!built) built = compile_and_publish(toolchain);
    });
    return describe(*built);
  }

 private:
  Build describe(const CachedBuild& built) const {
    Strings parts{os::file_name(prefix_)};
    for (const Input& input : built.inputs) parts.push_back(input.digest);
    if (contains(parts, kNeverMatches)) parts.push_back(built.library);
    return {{Verdict::kOk}, built.library, false, digest_of(join(parts, " "))};
  }

  std::string key() const {
    const int driver_major = target_.gpu && target_.driver ? target_.driver->major : 0;
    const ImageSwitches switches = target_.gpu ? image_switches() : ImageSwitches{};
    return digest_of(
        join({recipe_.fingerprint(), compilers_fingerprint(cxx_, nvccs_), native_machine_name(),
              std::to_string(driver_major), switches.against_sass, switches.against_ptx},
             "\n"));
  }

  std::string subject() const { return recipe_.name + " for " + recipe_.target_text(); }

  std::shared_ptr<const CompileError> last_failure() const {
    Memory& memory = memory_of(prefix_);
    const std::lock_guard lock(memories_mutex);
    return memory.failures[recipe_.origin];
  }

  void remember(const CompileError& error) const {
    Memory& memory = memory_of(prefix_);
    const std::lock_guard lock(memories_mutex);
    memory.failures[recipe_.origin] = std::make_shared<CompileError>(error);
  }

  // Throws first for everything that is known to stop a build before it starts.
  void with_toolchain(const std::function<void(const Toolchain&)>& use) const {
    const std::shared_ptr<const CompileError> failure = last_failure();
    if (failure && failure->inputs && are_unchanged(recipe_, *failure->inputs)) {
      throw CompileError(*failure);
    }
    use_best_toolchain(cxx_, nvccs_, target_, [&](const Toolchain& toolchain) {
      refuse_if(cache_.obstacle_to_building());
      use(toolchain);
    });
  }

  void acquire(os::FileLock& lock) const {
    os::make_folders(cache_.folder(), os::Access::kOwner);
    refuse_if(cache_.obstacle_to_loading());  // someone else may have made it first
    if (lock.try_lock()) return;
    const int holder = lock.holder();
    const Progress waiting(fmt::format("waiting for another process{} that is building {}",
                                       holder != 0 ? fmt::format(" ({})", holder) : "", subject()));
    while (!lock.try_lock()) os::pause();
  }

  CachedBuild compile_and_publish(const Toolchain& toolchain) const try {
    const Progress building(
        fmt::format("building {} with {}, from {}", subject(), toolchain.text(), recipe_.origin));
    // A log sink that loads has built it by now.
    if (std::optional<CachedBuild> built = cache_.find(recipe_, prefix_)) return *built;
    return cache_.publish(recipe_, prefix_, compile(recipe_, toolchain, work_prefix(prefix_)),
                          toolchain.text());
  } catch (const CompileError& error) {
    blame_toolchain_if_due(toolchain, recipe_, error);
    remember(error);
    throw;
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
  const os::ForkGuard guard;
  return action();
} catch (const os::Interrupted&) {
  throw;
} catch (const PassingError& error) {
  return {error.judgement, "", true};
} catch (const BuildError& error) {
  return {error.judgement, ""};
} catch (const os::WriteError& error) {
  const bool full = error.code() == std::errc::no_space_on_device;
  return {{Verdict::kBuildFailed,
           fmt::format("was not built{}: {}", full ? ", as the disk is full" : "", error.what()),
           full ? "Free some space, or set ARCHLOAD_CACHE to a folder on another disk."
                : "Set ARCHLOAD_CACHE to a folder that you can write."},
          "",
          true};
} catch (const std::runtime_error& error) {
  std::string words = error.what();
  if (words.ends_with('.')) words.pop_back();
  return {{Verdict::kBuildFailed, "cannot be built: " + words}, ""};
}

}  // namespace

Judgement judge_source(const Request& request, const Candidate& candidate, const Target& target,
                       const TryBuilt& judge_built) {
  return attempt([&] { return Build{Job(request, candidate, target).predict(judge_built), ""}; })
      .judgement;
}

Build load_source(const Request& request, const Candidate& candidate, const Target& target,
                  const TryBuilt& load) {
  for (int builds = 0; builds < kMostBuildsPerLoad; ++builds) {
    Build build = attempt([&] { return Job(request, candidate, target).build(); });
    if (!build.judgement.ok()) return build;
    const std::optional<os::FileIdentity> found = os::identify(build.library);
    build.judgement = load(build.library);
    if (build.judgement.ok() || (found && found == os::identify(build.library))) return build;
    log_debug("{} left the cache before it was loaded", printable(build.library));
  }
  return {{Verdict::kBuildFailed,
           "was built, but removed from the cache each time before it could be loaded",
           "Raise ARCHLOAD_CACHE_LIMIT, or stop what is clearing the cache."},
          "",
          true};
}

}  // namespace archload::host
