// Builds what a load would build, for GPUs that need not be here, into a root of variant folders.

#include "audit/gpu_lists.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/python.hpp"
#include "cuda/names.hpp"
#include "jit/jit.hpp"
#include "load/plugin_loader.hpp"
#include "os/files.hpp"
#include "os/writing.hpp"
#include "select/search.hpp"
#include "select/selection.hpp"
#include "select/source_text.hpp"

namespace archload::host::cli {
namespace {

using audit::ListedGpu;

struct BuiltLibrary {
  std::string plugin;
  std::string source;
  std::string gpu;
  std::string folder;
  size_t rank;  // among the plugin's files in that folder
  std::string detail{};

  // The search tries them in this order.
  static std::string file_name(const std::string& plugin, size_t rank) {
    return rank == 0 ? plugin + ".so" : fmt::format("{}.next{}.so", plugin, rank);
  }
  std::string path_under(const std::string& root) const {
    return os::join_path(os::join_path(root, folder), file_name(plugin, rank));
  }
};

std::string listed_name(const ListedGpu& gpu) { return gpu.arch ? gpu.arch->folder() : "cpu"; }

std::string folder_for(const ListedGpu& gpu) {
  if (!gpu.arch) return "generic";
  return gpu.arch->folder() == "sm100" ? "sm100a" : gpu.arch->folder();  // sm100/ is for every GPU
}

std::vector<ListedGpu> gpus_to_build_for(const Strings& lists) {
  std::vector<ListedGpu> gpus;
  for (const ListedGpu& gpu : audit::parse_gpu_list(join(lists, ","))) {
    const auto same = std::ranges::find(gpus, folder_for(gpu), folder_for);
    if (same == gpus.end()) {
      gpus.push_back(gpu);
    } else {
      same->with_ptx |= gpu.with_ptx;
    }
  }
  if (gpus.empty()) fail(ARCHLOAD_INVALID_ARGUMENT, "--gpu names no GPU.");
  return gpus;
}

// What PATH holds: one candidate, or a root of them.
class SourceTree {
 public:
  explicit SourceTree(std::string path) : path_(std::move(path)) {
    const bool is_source = os::is_folder(path_) ? !files_of_source(path_).empty()
                                                : path_.ends_with(".cu") || path_.ends_with(".cpp");
    if (!is_source) {
      fail(ARCHLOAD_INVALID_ARGUMENT,
           "{} is neither a .cu, .cpp or .py file nor a folder with .cu or .cpp files.",
           printable(path_));
    }
    names_ = plugins_in_source(path_);
    std::erase_if(names_, [](const std::string& name) { return !is_plugin_name(name); });
    if (names_.empty()) names_ = {split(os::file_name(os::real_path(path_)), ".")[0]};
    Strings in_root;
    for (const std::string& name : os::is_folder(path_) ? names_ : Strings{}) {
      for (const std::string& source : sources_under_roots({.name = name, .roots = {path_}})) {
        append_unique(in_root, name);
        is_root_ |= names_.size() > 1 || os::is_folder(source) || os::parent_path(source) != path_;
      }
    }
    if (is_root_) names_ = in_root;
    if (!is_root_ && names_.size() > 1) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "{} holds the plugins {}. Name the source of one.",
           printable(path_), join(names_, " and "));
    }
  }

  const Strings& plugin_names() const { return names_; }

  // In the order of the search.
  std::vector<Candidate> candidates(const std::string& name, const Target& target) const {
    if (!is_root_) {
      const std::string folder = os::file_name(os::parent_path(path_));
      return {{path_, is_variant_folder(folder) ? folder : "", Tier::kSource}};
    }
    std::vector<Candidate> sources;
    const auto keep_source = [&](Candidate candidate) {
      if (candidate.tier == Tier::kSource) sources.push_back(std::move(candidate));
      return true;
    };
    search({.name = name, .roots = {path_}}, PluginLoader(), ThisProcess(), target, keep_source,
           Reach::kRootsOnly);
    return sources;
  }

 private:
  std::string path_;
  Strings names_;
  bool is_root_ = false;
};

// Nothing reaches the root until all is built, so a failure leaves it as it was.
class Staging {
 public:
  explicit Staging(std::string root)
      : root_(std::move(root)), is_new_(os::make_folders(root_, os::Access::kByUmask)) {
    folder_.emplace(os::join_path(root_, ".building-"));
  }
  ~Staging() {
    folder_.reset();
    if (is_new_) os::remove_if_empty(root_);
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  std::string write(const BuiltLibrary& library, const std::string& bytes) const {
    std::string path = library.path_under(folder_->path());
    os::make_folders(os::parent_path(path), os::Access::kOwner);
    os::write_new_file(path, bytes, os::Access::kByUmask);
    return path;
  }

  void publish(const std::vector<BuiltLibrary>& libraries) const {
    for (const BuiltLibrary& library : libraries) {
      os::make_folders(os::join_path(root_, library.folder), os::Access::kByUmask);
    }
    for (BuiltLibrary library : libraries) {
      os::replace_file(library.path_under(folder_->path()), library.path_under(root_));
      // An earlier build's would go on serving ops that the source no longer has.
      for (++library.rank; os::is_file(library.path_under(root_)); ++library.rank) {
        os::remove_all(library.path_under(root_));
      }
    }
  }

 private:
  std::string root_;
  bool is_new_;
  std::optional<os::TemporaryFolder> folder_;
};

[[noreturn]] void fail_to_build(const Candidate& source, const ListedGpu& gpu,
                                const Judgement& why) {
  const std::string cause =
      fmt::format("for {}, {} {}. {}", listed_name(gpu), source.path, why.detail, why.remedy);
  throw HostError(ARCHLOAD_UNUSABLE, std::string(trim(printable(cause) + "\n" + why.output)));
}

void build_for(const ListedGpu& gpu, const Target& target, const Request& request,
               const SourceTree& tree, const Staging& staging, std::vector<BuiltLibrary>& built) {
  const WantedImages wanted{gpu.arch && gpu.arch->suffix != 0 ? gpu.arch : std::nullopt,
                            gpu.with_ptx};
  const std::vector<Candidate> sources = tree.candidates(request.name, target);
  if (sources.empty()) {
    fail(ARCHLOAD_UNUSABLE, "{} has no source for {}: it needs some in {}/ or generic/.",
         request.name, listed_name(gpu), listed_name(gpu));
  }
  size_t rank = 0;
  for (const Candidate& source : sources) {
    const Prebuilt result = build_ahead(request, source, target, wanted);
    const bool may_skip = rank > 0 || &source != &sources.back();
    if (result.judgement.verdict == Verdict::kNoImage && may_skip) continue;
    if (!result.judgement.ok()) fail_to_build(source, gpu, result.judgement);
    BuiltLibrary library{request.name, source.path, listed_name(gpu), folder_for(gpu), rank++};
    PluginFiles plugins;
    const Judgement judgement =
        try_candidate({staging.write(library, result.bytes), library.folder}, request, plugins,
                      ThisProcess(request.site_packages), {&target, 1}, Mode::kPredict);
    if (!judgement.ok()) {
      fail_to_build(
          source, gpu,
          {judgement.verdict, "gives a library that " + judgement.detail, judgement.remedy});
    }
    library.detail = judgement.detail;
    built.push_back(std::move(library));
  }
}

[[noreturn]] void build_in_python(const BuildArgs& args, const std::vector<ListedGpu>& gpus,
                                  bool json) {
  if (args.driver)
    fail(ARCHLOAD_INVALID_ARGUMENT, "--driver chooses an nvcc, and a .py file needs none.");
  Strings names;
  for (const ListedGpu& gpu : gpus)
    names.push_back(listed_name(gpu) + (gpu.with_ptx ? "+PTX" : ""));
  Strings arguments{os::absolute_path(args.path), "--gpu", join(names, ","), "--output",
                    os::absolute_path(args.output)};
  if (json) arguments.emplace_back("--json");
  run_python("archload.triton", arguments);
}

}  // namespace

int build(const BuildArgs& args, bool json) {
  const std::vector<ListedGpu> gpus = gpus_to_build_for(args.gpus);
  const std::optional<Version> driver =
      args.driver ? std::optional(parse_driver(*args.driver)) : std::nullopt;
  if (!os::identify(args.path))
    fail(ARCHLOAD_INVALID_ARGUMENT, "{} does not exist.", printable(args.path));
  if (os::is_file(args.output)) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "--output {} is a file, not a folder.", printable(args.output));
  }
  if (args.path.ends_with(".py")) build_in_python(args, gpus, json);

  const SourceTree tree(os::absolute_path(args.path));
  const Staging staging(os::absolute_path(args.output));
  std::vector<BuiltLibrary> built;
  for (const std::string& name : tree.plugin_names()) {
    require_plugin_name(name);
    // What the environment would choose for an application is beside the point here.
    Request request{.name = name};
    for (const std::string& folder : args.site_packages)
      request.site_packages.push_back(os::absolute_path(folder));
    for (const ListedGpu& gpu : gpus) {
      Target target{.driver = driver, .simulated = true};
      if (gpu.arch) target.gpu = gpu.arch->capability;
      build_for(gpu, target, request, tree, staging, built);
    }
  }
  staging.publish(built);

  Json files = Json::array();
  for (const BuiltLibrary& library : built) {
    const std::string path = library.path_under(args.output);
    files.push_back({{"plugin", library.plugin},
                     {"gpu", library.gpu},
                     {"source", library.source},
                     {"path", path}});
    if (!json) print_line("{} {}", path, library.detail);
  }
  if (json) print_json({{"files", files}});
  return kYes;
}

}  // namespace archload::host::cli
