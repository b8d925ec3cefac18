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
#include "jit/workspace.hpp"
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

// What could build a candidate.
struct CompilersInSight {
  CxxCompiler cxx{};
  std::vector<Found> nvccs{};
  std::string digest{};
  std::optional<BuildError> lack{};  // if there is no C++ compiler
};

CompilersInSight find_compilers(const Request& request, const Target& target) try {
  CompilersInSight found{find_cxx_compiler(target.gpu.has_value())};
  if (target.gpu) found.nvccs = find_nvccs(request.site_packages);
  found.digest = compilers_fingerprint(found.cxx, found.nvccs);
  return found;
} catch (const BuildError& error) {
  return {.lack = error};
}

// One candidate for one target. Finding it in the cache starts no process, so a build is known by
// every compiler that could have been chosen rather than the one that was.
class Job {
 public:
  Job(const Request& request, const Candidate& candidate, const Target& target)
      : target_(target),
        recipe_(make_recipe(request, candidate, target)),
        compilers_(find_compilers(request, target)),
        prefix_(cache_.build_prefix(recipe_, key())),
        memory_(memory_of(prefix_ + compilers_.digest)) {
    if (recipe_.fast_math && request.precise) {
      const Judgement refused = fast_math_refused();
      throw BuildError(refused.detail, refused.remedy, "", refused.verdict);
    }
    refuse_if(cache_.obstacle_to_loading());
  }

  Judgement predict(const TryBuilt& judge_built) const {
    Judgement judgement;
    const auto judge_cached = [&](const CachedBuild& cached) {
      judgement = judge_built(cached.library);
      if (judgement.ok()) judgement.detail = "is built already, and " + judgement.detail;
      return judgement.ok() || os::is_file(cached.library);
    };
    if (const std::optional<CachedBuild> cached = find().build; cached && judge_cached(*cached)) {
      return judgement;
    }
    const std::optional<CachedBuild> earlier = with_toolchain([&](const Toolchain& toolchain) {
      judgement = {Verdict::kOk,
                   fmt::format("would be built for {} with {}; {} math", recipe_.target_text(),
                               toolchain.text(), recipe_.math())};
    });
    if (earlier) judge_cached(*earlier);
    return judgement;
  }

  Build build() const {
    const os::Turn turn(memory_.building);
    if (const std::optional<CachedBuild> cached = find().build) return reuse(*cached);
    std::optional<CachedBuild> built;
    // Kept from one toolchain to the next, so that those who wait don't each try the broken one.
    os::FileLock lock(prefix_ + kLockSuffix);
    const std::optional<CachedBuild> earlier = with_toolchain([&](const Toolchain& toolchain) {
      acquire(lock);
      built = find().build;
      if (!built) built = compile_and_publish(toolchain);
    });
    return earlier ? reuse(*earlier) : describe(*built);
  }

 private:
  Lookup find() const { return cache_.find(recipe_, prefix_, target_, compilers_.digest); }

  Build reuse(const CachedBuild& cached) const {
    log_debug("{} is in the cache: {}", recipe_.name, printable(cached.library));
    mark_used(cached);
    return describe(cached);
  }

  Build describe(const CachedBuild& built) const {
    Strings parts{os::file_name(prefix_), built.record.compilers_digest};
    for (const Input& input : built.record.inputs) parts.push_back(input.digest);
    if (contains(parts, kNeverMatches)) parts.push_back(built.library);
    return {{Verdict::kOk}, built.library, false, digest_of(join(parts, " "))};
  }

  std::string key() const {
    const ImageSwitches switches = target_.gpu ? image_switches() : ImageSwitches{};
    return digest_of(
        join({recipe_.fingerprint(), join(options_from_environment(target_.gpu.has_value()), "\n"),
              native_machine_name(), switches.against_sass, switches.against_ptx},
             "\n"));
  }

  std::string subject() const { return recipe_.name + " for " + recipe_.target_text(); }

  std::shared_ptr<const CompileError> last_failure() const {
    const std::lock_guard lock(memories_mutex);
    return memory_.failures[recipe_.origin];
  }

  void remember(const CompileError& error) const {
    const std::lock_guard lock(memories_mutex);
    memory_.failures[recipe_.origin] = std::make_shared<CompileError>(error);
  }

  // Throws first for everything that is known to stop a build before it starts. Where no compiler
  // fits, as in a container that was cut down after a build, it returns that build instead.
  std::optional<CachedBuild> with_toolchain(
      const std::function<void(const Toolchain&)>& use) const {
    const std::shared_ptr<const CompileError> failure = last_failure();
    if (failure && failure->inputs && first_changed(recipe_, *failure->inputs).empty()) {
      throw CompileError(*failure);
    }
    bool one_fits = false;
    try {
      if (compilers_.lack) throw BuildError(*compilers_.lack);
      use_best_toolchain(
          compilers_.cxx, compilers_.nvccs, target_, [&](const Toolchain& toolchain) {
            one_fits = true;
            if (const std::optional<Judgement> obstacle = cache_.obstacle_to_building()) {
              fail_after(find(), {obstacle->verdict, "cannot be built, as " + obstacle->detail,
                                  obstacle->remedy});
            }
            use(toolchain);
          });
      return std::nullopt;
    } catch (const PassingError&) {
      throw;
    } catch (const BuildError& error) {
      if (one_fits) throw;
      Lookup lookup = cache_.find(recipe_, prefix_, target_, std::nullopt);
      if (!lookup.build) fail_after(lookup, error.judgement);
      return std::move(lookup.build);
    }
  }

  // Someone who has filled the cache needs to hear why that was of no use.
  [[noreturn]] void fail_after(const Lookup& lookup, const Judgement& failure) const {
    std::string why_not = lookup.why_not;
    const auto is_for_this_target = [&](const CacheItem& item) {
      return item.name.plugin == recipe_.name && item.name.target == recipe_.target_text();
    };
    if (why_not.empty() && std::ranges::any_of(cache_.items(), is_for_this_target)) {
      why_not = "from other sources, flags or another archload";
    }
    throw BuildError(why_not.empty() ? failure.detail
                                     : fmt::format("has only a build in the cache {}. It {}",
                                                   why_not, failure.detail),
                     failure.remedy, failure.output);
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
    if (std::optional<CachedBuild> built = find().build) return *built;
    return cache_.publish(recipe_, prefix_, compile(recipe_, toolchain, work_prefix(prefix_)),
                          toolchain.text(), compilers_.digest);
  } catch (const CompileError& error) {
    blame_toolchain_if_due(toolchain, recipe_, error);
    remember(error);
    throw;
  }

  const Target& target_;
  const Recipe recipe_;
  const CompilersInSight compilers_;
  const Cache cache_;
  const std::string prefix_;
  Memory& memory_;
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

Prebuilt build_ahead(const Request& request, const Candidate& candidate, const Target& target,
                     const WantedImages& wanted) {
  std::string library;
  const Build build = attempt([&] {
    const Recipe recipe = make_recipe(request, candidate, target);
    const CompilersInSight compilers = find_compilers(request, target);
    if (compilers.lack) throw BuildError(*compilers.lack);
    use_best_toolchain(compilers.cxx, compilers.nvccs, target, [&](Toolchain toolchain) {
      if (wanted.sass) toolchain.image = {ImageKind::kSass, *wanted.sass};
      if (wanted.with_ptx && toolchain.image.kind != ImageKind::kPtx) {
        toolchain.further_image = {ImageKind::kPtx, {toolchain.image.arch.capability}};
      }
      const Progress building(fmt::format("building {} for {} with {}, from {}", recipe.name,
                                          recipe.target_text(), toolchain.text(), recipe.origin));
      try {
        library = compile(recipe, toolchain, plain_temporary_prefix()).library;
      } catch (const CompileError& error) {
        blame_toolchain_if_due(toolchain, recipe, error);
        throw;
      }
    });
    return Build{{Verdict::kOk}, ""};
  });
  return {build.judgement, std::move(library)};
}

}  // namespace archload::host
