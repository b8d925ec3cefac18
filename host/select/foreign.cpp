#include "select/foreign.hpp"

#include <map>
#include <tuple>

#include "dependencies/chain.hpp"
#include "os/files.hpp"
#include "select/file_names.hpp"

namespace archload::host {
namespace {

// Lower is better. Within a major, a build for an older minor is sure to run and a newer one only
// likely to.
std::tuple<int, int, int> rank_of(const BuildName& build, const Target& target,
                                  std::optional<Version> wanted) {
  if (!build.cuda) return {build.cpu == target.gpu.has_value() ? 5 : 3, build.cpu ? 0 : 1, 0};
  const auto [major, minor] = *build.cuda;
  if (!target.gpu || (wanted && major > wanted->major)) return {6, major, minor};
  if (!wanted || major < wanted->major) return {2, -major, -minor};
  return minor <= wanted->minor ? std::tuple(0, 0, -minor) : std::tuple(1, 0, minor);
}

// What follows NAME and any CUDA tag: ".abi3.so" for ops.cu13.abi3.so.
std::string python_suffix_of(const std::string& name) {
  const std::string file = folded(name, format_by_name(name));
  const size_t dot = std::min(file.find('.'), file.size());
  const Strings parts = split(file, ".");
  return file.substr(parts.size() > 2 && cuda_of_tag(parts[1]) ? dot + 1 + parts[1].size() : dot);
}

bool has_python_tag(const std::string& path) {
  const std::string suffix = python_suffix_of(os::file_name(path));
  return suffix.starts_with(".abi3") || suffix.starts_with(".cpython-") ||
         suffix.starts_with(".cp3");
}

}  // namespace

bool is_python_entry(const std::string& symbol, const std::string& module) {
  // The second is from Python 3.15 on.
  return symbol.starts_with("Py") && (os::matches_glob("PyInit_" + module, symbol) ||
                                      os::matches_glob("PyModExport_" + module, symbol));
}

bool defines_python_module(const std::string& path, const std::string& module) {
  return std::ranges::any_of(read_dynamic_symbols(path), [&](const DynamicSymbol& symbol) {
    return symbol.defined && is_python_entry(symbol.name, module);
  });
}

Interpreter Interpreter::any(Format format) {
  if (format == Format::kPe) return {{".cp3*-win*.pyd", ".pyd", ".py"}};
  return {{".cpython-*.so", ".abi3-*.so", ".abi3.so", ".abi3t*.so", ".so", ".py"}};
}

Strings PlainLibraries::files(const Demands& demands, const std::string& folder,
                              const Strings& entries, Tier) const {
  const std::string name = folded(demands.request.name, demands.format);
  Strings paths = compiled_files(name, folder, entries, demands.format);
  for (const std::string& entry : entries) {
    const std::string file = folded(entry, demands.format);
    if (!file.starts_with(name) && !file.starts_with("lib" + name)) continue;
    const BuildName build = read_build_name(file);
    if ((build.cuda || build.cpu) && (build.stem == name || build.stem == "lib" + name) &&
        format_by_name(file) == demands.format) {
      append_unique(paths, os::join_path(folder, entry));
    }
  }
  const std::optional<Version> wanted = cuda_ ? cuda_ : demands.target.driver;
  std::ranges::stable_sort(paths, {}, [&](const std::string& path) {
    const BuildName build = read_build_name(os::file_name(path));
    const bool refused = cuda_ && build.cuda && build.cuda->major != cuda_->major;
    return std::pair(refused, rank_of(build, demands.target, wanted));
  });
  return paths;
}

Judgement PlainLibraries::admit(const LibraryFacts& facts, const Candidate& candidate,
                                const Demands& demands) const {
  if (!demands.target.gpu) return judge(facts, candidate, demands);
  if (read_build_name(os::file_name(candidate.path)).cpu && facts.code.containers.empty()) {
    return {Verdict::kNoImage, "is the build for the CPU",
            "Install a build for CUDA, or ask for the CPU."};
  }
  const std::optional<Version> built = built_with_cuda(facts, candidate.path);
  if (cuda_ && built && built->major != cuda_->major) {
    return {Verdict::kAbiMismatch,
            fmt::format("was built with CUDA {}, and {} is asked for", built->major, cuda_->text()),
            fmt::format("Install a build for CUDA {}.", cuda_->major)};
  }
  return judge(facts, candidate, demands);
}

Strings PythonModules::files(const Demands& demands, const std::string& folder,
                             const Strings& entries, Tier tier) const {
  // The names that Python itself knows come first, and source after every compiled file. Builds
  // for other Pythons are listed, as they are the likeliest reason for finding nothing.
  enum Group { kPlain, kTagged, kSource, kOtherPython };
  const Strings& suffixes = python_.suffixes;
  std::multimap<std::tuple<Group, Version, std::ptrdiff_t>, std::string> ranked;
  const std::string name = folded(demands.request.name, demands.format);
  for (const std::string& file : entries) {
    const std::string entry = folded(file, demands.format);
    if (!entry.starts_with(name + ".")) continue;
    const std::string suffix = python_suffix_of(entry);
    const auto match = std::ranges::find_if(
        suffixes, [&](const std::string& glob) { return os::matches_glob(glob, suffix); });
    const std::optional<Version> cuda = read_build_name(entry).cuda;
    const bool tagged = entry != name + suffix;
    Group group = tagged ? kTagged : kPlain;
    if (format_by_name(entry) == Format::kOther) group = kSource;
    if (match == suffixes.end()) group = kOtherPython;
    // Python source in a library folder is a stranger, and nothing in it could tell us so.
    if (group >= kSource && tier == Tier::kSystem) continue;
    if ((group == kSource && tagged) || (group == kOtherPython && !has_python_tag(entry))) continue;
    const Version newest_first = tagged && cuda ? Version{-cuda->major, -cuda->minor} : Version{};
    ranked.emplace(std::tuple(group, newest_first, match - suffixes.begin()), file);
  }
  Strings paths;
  for (const auto& [rank, entry] : ranked) paths.push_back(os::join_path(folder, entry));
  return paths;
}

std::optional<Judgement> PythonModules::judge_unread(const Candidate& candidate,
                                                     const Demands& demands) const {
  const std::string& path = candidate.path;
  const std::string& imported = python_.imported;
  if (!imported.empty() &&
      os::comparable(os::real_path(path)) != os::comparable(os::real_path(imported))) {
    return Judgement{Verdict::kDisabled,
                     "cannot be loaded, as this process has imported " + imported,
                     "Give these options to the first import."};
  }
  // What a normal import finds may have any name, and lie in a zip file.
  const bool searched = path != python_.normal_import;
  if (searched && !os::matches_any(python_.suffixes, python_suffix_of(os::file_name(path)))) {
    return Judgement{
        Verdict::kAbiMismatch,
        "is for another Python: this one takes " + demands.request.name + python_.suffixes[0],
        "Install the package's build for this Python."};
  }
  if (format_by_name(path) != Format::kOther) return std::nullopt;
  if (folder_implies_fast_math(candidate.variant) &&
      (demands.request.precise || candidate.tier == Tier::kRescue)) {
    return fast_math_refused();
  }
  if (searched && !os::is_file(path)) {
    return Judgement{Verdict::kUnreadable, "is not a regular file", "Reinstall the package."};
  }
  return Judgement{Verdict::kOk, "is Python source"};
}

Judgement PythonModules::admit(const LibraryFacts& facts, const Candidate& candidate,
                               const Demands& demands) const {
  if (defines_python_module(candidate.path, demands.request.name)) {
    Judgement judgement = judge(facts, candidate, demands);
    if (judgement.verdict == Verdict::kFastMath && !python_.imported.empty()) {
      judgement.remedy =
          "This process has imported it, so ask for precise math in the first import.";
    }
    return judgement;
  }
  return {
      Verdict::kNotAPlugin, "does not define PyInit_" + demands.request.name,
      "Give the file the name of the Python module in it, or a plain library's if it has none."};
}

std::unique_ptr<Foreign> foreign_kind_of(const std::vector<Candidate>& files, Format format) {
  const bool for_import = std::ranges::any_of(files, [&](const Candidate& file) {
    const bool tagged = has_python_tag(file.path);
    const bool has_library_prefix = !tagged && os::file_name(file.path).starts_with("lib");
    if (!has_library_prefix && defines_python_module(file.path, "*")) return true;
    // Python's build tools also put their tags on libraries for ctypes, which have no variants,
    // and for torch.ops.load_library.
    if (!tagged || file.variant.empty()) return false;
    return std::ranges::none_of(
        read_library(file.path, Depth::kLinkage, format).linkage.needed,
        [](const std::string& soname) { return is_provided(soname, with_frameworks({})); });
  });
  if (for_import) return std::make_unique<PythonModules>(Interpreter::any(format));
  return std::make_unique<PlainLibraries>();
}

}  // namespace archload::host
