#include "select/judge.hpp"

#include "cuda/catalog.hpp"
#include "cuda/least_driver.hpp"
#include "cuda/names.hpp"
#include "os/files.hpp"
#include "select/file_names.hpp"

namespace archload::host {
namespace {

using Rejection = std::optional<Judgement>;

Rejection check_manifest(const LibraryFacts& facts, const Request& request) {
  if (!facts.manifest_problem.empty()) {
    return Judgement{Verdict::kNotAPlugin,
                     "has a manifest that cannot be read: " + facts.manifest_problem,
                     "Mend the plugin's declarations and rebuild it, or upgrade archload."};
  }
  if (!facts.manifest) return std::nullopt;
  const Manifest& manifest = *facts.manifest;
  if (manifest.name != request.name) {
    return Judgement{Verdict::kNotAPlugin,
                     "is the plugin " + in_quotes(manifest.name.substr(0, 200)),
                     "Give the file the name in its ARCHLOAD_PLUGIN, and open it by that name."};
  }
  if (const std::string need = manifest.unmet_need(); !need.empty()) {
    return Judgement{Verdict::kAbiMismatch, need,
                     "Upgrade archload, or rebuild the plugin against this one."};
  }
  return std::nullopt;
}

Rejection check_cpu_code(const LibraryFacts& facts) {
  if (!facts.manifest || facts.manifest->has_cpu_code) return std::nullopt;
  return Judgement{
      Verdict::kNoImage, "has no CPU code, only " + describe_images(facts.code),
      "Use a GPU, or install a variant with CPU code. If its ops have some, its author "
      "says so with CPU ON in CMake."};
}

Judgement too_old(const std::string& need, Version needed, Version driver) {
  return {Verdict::kDriverTooOld,
          fmt::format("{}, and the driver is for CUDA {}", need, driver.text()),
          fmt::format("Upgrade the NVIDIA driver to {} or later, or use a build made with CUDA {} "
                      "or older.",
                      driver_name(needed), driver.text())};
}

std::string describe_demanding(const Image& image) {
  if (image.concatenated) return "code built with --concat";
  if (image.kind == ImageKind::kPtx) return "PTX of ISA " + image.isa.text();
  return least_driver(image).major == image.toolkit.major && least_driver(image).minor == 0
             ? fmt::format("SASS from CUDA {}", image.toolkit.major)
             : "code built with --compress-mode";
}

Rejection check_switches(const LibraryFacts& facts, const Demands& demands) {
  const Target& target = demands.target;
  const ImageSwitches& switches = demands.switches;
  if (!target.gpu ||
      coverage_of(facts.code, *target.gpu, target.driver, switches) != Coverage::kNone) {
    return std::nullopt;
  }
  const bool by_sass = coverage_of(facts.code, *target.gpu, target.driver,
                                   {.against_ptx = "all"}) != Coverage::kNone;
  const std::string& setting = switches.against(by_sass ? ImageKind::kSass : ImageKind::kPtx);
  return Judgement{Verdict::kNoImage,
                   fmt::format("needs its {} for {}, and {} makes the driver ignore that",
                               by_sass ? "SASS" : "PTX", target.short_text(), setting),
                   fmt::format("Unset {}.", split(setting, "=")[0])};
}

Rejection check_ops(const Manifest& manifest, const Demands& demands) {
  Strings missing = demands.request.required_ops;
  std::erase_if(missing, [&](const auto& op) {
    const Schema* own = find_op(manifest.ops, op);
    return own != nullptr && own->unreadable.empty() && (!own->gpu_only || demands.target.gpu);
  });
  if (!missing.empty()) {
    return Judgement{Verdict::kMissingOp, "lacks the required op " + join(missing, ", "),
                     "Install a version that has it, or check the op's name."};
  }
  return std::nullopt;
}

std::string describe_fit(const LibraryFacts& facts, const Demands& demands, bool fast_math) {
  const Target& target = demands.target;
  std::string code = "CPU code";
  if (target.gpu) {
    constexpr const char* kWords[] = {"SASS for {}", "PTX that the driver compiles for {}",
                                      "code for {} in only some of its parts", "no code for {}",
                                      "device code that may or may not serve {}"};
    const Coverage coverage = coverage_of(facts.code, *target.gpu, target.driver, demands.switches);
    code = fmt::format(fmt::runtime(kWords[static_cast<int>(coverage)]), target.short_text());
  }
  if (!facts.manifest) return target.gpu ? "has " + code : "is not checked for CPU code";
  return fmt::format("has {}; {} math, version {}", code, fast_math ? "fast" : "precise",
                     facts.manifest->version.substr(0, 200));
}

}  // namespace

Rejection check_file(const LibraryFacts& facts, const std::string& machine) {
  if (facts.defect) return facts.defect;
  if (facts.machine != machine) {
    return Judgement{Verdict::kWrongCpu,
                     fmt::format("is built for {}, and the machine is {}", facts.machine, machine),
                     fmt::format("Install the {} build.", machine)};
  }
  if (!facts.linkage.is_shared_library) {
    return Judgement{Verdict::kNotALibrary, "is a program or an object file, not a shared library",
                     "Link it with -shared."};
  }
  return facts.damage_from_editing();
}

Rejection check_gpu_code(const LibraryFacts& facts, const DeviceCode& code, const std::string& path,
                         const Target& target) {
  const std::string gpu = target.short_text();
  if (facts.manifest && !facts.manifest->cuda && code.containers.empty()) {
    return Judgement{Verdict::kNoImage, "was built without CUDA, and has CPU code only",
                     fmt::format("Install or build a variant for {}, which takes nvcc.", gpu)};
  }
  const bool unserved = coverage_of(code, *target.gpu, target.driver) == Coverage::kNone;
  const Image* image = unserved ? deciding_image(code, *target.gpu, Service::kAny) : nullptr;
  if (unserved && image == nullptr) {
    return Judgement{Verdict::kNoImage,
                     fmt::format("has no code for {}, only {}", gpu, describe_images(code)),
                     fmt::format("Install or build a variant for {}.", gpu)};
  }
  if (!target.driver) return std::nullopt;
  const Version driver = *target.driver;
  // Code in a file of its own comes with no runtime.
  const Version runtime =
      facts.machine.empty()
          ? Version{}
          : least_driver_for_runtime(facts, read_build_name(os::file_name(path)).cuda);
  // A real driver that shows a GPU knows it.
  if (const Version first = least_driver_for_gpu(*target.gpu); target.simulated && driver < first) {
    return Judgement{
        Verdict::kDriverTooOld,
        fmt::format(
            "cannot serve {}, which needs a driver for CUDA {}, and the driver is for CUDA {}", gpu,
            first.text(), driver.text()),
        fmt::format("Upgrade the NVIDIA driver to {} or later.",
                    driver_name(std::max(first, runtime)))};
  }
  if (driver < runtime) {
    const std::optional<Version> exact = facts.manifest ? facts.manifest->cuda : std::nullopt;
    return too_old(
        "was built with CUDA " + (exact >= runtime ? exact->text() : std::to_string(runtime.major)),
        runtime, driver);
  }
  if (!unserved) return std::nullopt;
  return too_old(fmt::format("serves {} only with {}, which needs a driver for CUDA {}", gpu,
                             describe_demanding(*image), least_driver(*image).text()),
                 least_driver(*image), driver);
}

bool folder_implies_fast_math(const std::string& variant) { return variant == "sm90"; }

Judgement fast_math_refused() {
  return {Verdict::kFastMath, "uses fast math, and precise math is required",
          "Install a precise variant such as sm100, or allow fast math (ARCHLOAD_PRECISE)."};
}

std::optional<Version> built_with_cuda(const LibraryFacts& facts, const std::string& path) {
  if (facts.manifest) return facts.manifest->cuda;
  for (const std::string& soname : facts.linkage.needed) {
    if (short_name_of(soname) == "cudart" && cuda_major_of(soname) != 0) {
      return Version{cuda_major_of(soname), 0};
    }
  }
  return read_build_name(os::file_name(path)).cuda;
}

Judgement judge(const LibraryFacts& facts, const Candidate& candidate, const Demands& demands) {
  const Target& target = demands.target;
  if (Rejection no = check_file(facts, facts.machine)) return *no;
  if (Rejection no = check_manifest(facts, demands.request)) return *no;

  const bool fast_math =
      facts.manifest ? facts.manifest->fast_math : folder_implies_fast_math(candidate.variant);
  if (fast_math && demands.request.precise) return fast_math_refused();
  if (Rejection no = target.gpu ? check_gpu_code(facts, facts.code, candidate.path, target)
                                : check_cpu_code(facts)) {
    return *no;
  }
  if (Rejection no = check_switches(facts, demands)) return *no;
  if (fast_math && candidate.tier == Tier::kRescue) {
    return {Verdict::kFastMath, "uses fast math, and only precise builds serve as a rescue",
            fmt::format("Install a variant for {}, or force this one (ARCHLOAD_VARIANT={}).",
                        target.short_text(), candidate.variant)};
  }
  if (Rejection no = facts.manifest ? check_ops(*facts.manifest, demands) : std::nullopt)
    return *no;
  return {Verdict::kOk, describe_fit(facts, demands, fast_math)};
}

}  // namespace archload::host
