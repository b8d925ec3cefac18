#include "select/search.hpp"

#include <map>
#include <set>

#include "os/files.hpp"
#include "select/file_names.hpp"

namespace archload::host {
namespace {

constexpr const char* kEveryGpuFolder = "sm100";
constexpr const char* kGenericFolder = "generic";
constexpr Version kHopper{9, 0};

struct Folder {
  std::string path;
  std::string variant;
  Tier tier;
};

class Search {
 public:
  Search(const Request& request, const Kind& kind, const System& system, const Target& target,
         const std::function<bool(Candidate)>& visit)
      : request_(request),
        kind_(kind),
        system_(system),
        target_(target),
        visit_(visit),
        forced_(target.gpu ? request.variant : "") {
    for (const std::string& root : request.override_roots) root_groups_.push_back({root});
    root_groups_.push_back(request.roots.empty() ? Strings{default_root()} : request.roots);
  }

  Strings run(Reach reach) {
    const auto pass_system = [&] { return reach == Reach::kRootsOnly || search_system(); };
    if (kind_.has_source() && !request_.sources.files.empty()) {
      visit_({.path = request_.sources.files[0], .tier = Tier::kSource});
    } else if (search_roots() && (!forced_.empty() || (pass_system() && search_rescue()))) {
      search_sources();
      offer_last_resort();
    }
    return searched_;
  }

 private:
  // Each of these returns whether the search goes on.
  bool search_roots() {
    const Strings arch =
        forced_.empty() ? arch_folders(target_, request_.precise) : Strings{forced_};
    for (const Strings& roots : root_groups_) {
      // Folder by folder rather than root by root, so that variants can be split over packages.
      for (const std::string& variant : arch) {
        if (!search_variant(roots, variant,
                            variant == kGenericFolder ? Tier::kGeneric : Tier::kArch)) {
          return false;
        }
      }
      if (!forced_.empty()) continue;
      for (const std::string& root : roots) {
        if (!search_variant({root}, kGenericFolder, Tier::kGeneric)) return false;
        if (!search_folder({root, "", Tier::kGeneric})) return false;
      }
    }
    return true;
  }

  bool search_system() {
    const Strings folders = system_.library_folders();
    return std::all_of(folders.begin(), folders.end(), [this](const std::string& folder) {
      return search_folder({folder, "", Tier::kSystem});
    });
  }

  bool search_rescue() {
    for (const Strings& roots : root_groups_) {
      for (const std::string& variant : rescue_folders(roots)) {
        if (!search_variant(roots, variant, Tier::kRescue)) return false;
      }
    }
    return true;
  }

  void search_sources() {
    if (!kind_.has_source()) return;
    for (const Folder& folder : source_folders_) {
      for (const auto& path :
           source_entries(request_.name, folder.path, list(folder.path).entries)) {
        if (!offer({path, folder.variant, Tier::kSource})) return;
      }
    }
  }

  void offer_last_resort() {
    const std::string path = kind_.last_resort();
    if (path.empty() || !forced_.empty()) return;
    // A file that was refused in its variant folder must not come back by way of sys.path.
    const std::optional<os::FileIdentity> identity = os::identify(path);
    if (std::none_of(offered_.begin(), offered_.end(),
                     [&](const auto& offered) { return offered.first == identity; })) {
      visit_({.path = path, .tier = Tier::kSystem});
    }
  }

  // Newest first among those that are not above the GPU, as their PTX is the likeliest to run.
  Strings rescue_folders(const Strings& roots) {
    std::map<std::pair<bool, Arch>, std::string, std::greater<>> ranked;
    for (const std::string& root : roots) {
      for (const std::string& entry : list(root).entries) {
        if (const std::optional<Arch> arch = Arch::from_folder(folded(entry, system_.format()))) {
          ranked[{target_.gpu >= arch->capability, *arch}] = arch->folder();
        }
      }
    }
    Strings folders;
    for (const auto& [rank, folder] : ranked) folders.push_back(folder);
    return folders;
  }

  bool search_variant(const Strings& roots, const std::string& variant, Tier tier) {
    return std::all_of(roots.begin(), roots.end(), [&](const std::string& root) {
      for (const std::string& entry : list(root).entries) {
        if (folded(entry, system_.format()) != variant) continue;
        return search_folder({os::join_path(root, entry), variant, tier});
      }
      if (!forced_.empty()) searched_.push_back(os::join_path(root, variant) + " (does not exist)");
      return true;
    });
  }

  bool search_folder(const Folder& folder) {
    if (!visited_folders_.insert(folder.path).second) return true;
    const Listing& listing = list(folder.path);
    if (!listing.problem.empty()) {
      searched_.push_back(folder.path + " (" + listing.problem + ")");
      if (folder.tier == Tier::kSystem || !os::is_folder(folder.path)) return true;
      return offer({folder.path,
                    folder.variant,
                    folder.tier,
                    {Verdict::kUnreadable, "cannot be listed: " + listing.problem,
                     "Let this user read that folder."}});
    }
    searched_.push_back(folder.path);
    if (folder.tier == Tier::kArch || folder.tier == Tier::kGeneric)
      source_folders_.push_back(folder);
    const Strings paths = kind_.files({request_, target_, {}, system_.format()}, folder.path,
                                      listing.entries, folder.tier);
    return std::all_of(paths.begin(), paths.end(), [&](const std::string& path) {
      return offer({path, folder.variant, folder.tier});
    });
  }

  // A file with several names, as libNAME.so and libNAME.so.1, is one candidate.
  bool offer(Candidate candidate) {
    const std::optional<os::FileIdentity> identity = os::identify(candidate.path);
    const std::string& variant = candidate.variant;
    if (identity && !offered_.emplace(*identity, variant).second) return true;
    return visit_(std::move(candidate));
  }

  struct Listing {
    Strings entries;
    std::string problem;
  };

  const Listing& list(const std::string& folder) {
    const auto [listing, is_new] = listings_.try_emplace(folder);
    if (is_new) listing->second.entries = system_.list(folder, &listing->second.problem);
    return listing->second;
  }

  const Request& request_;
  const Kind& kind_;
  const System& system_;
  const Target& target_;
  const std::function<bool(Candidate)>& visit_;
  const std::string forced_;
  std::vector<Strings> root_groups_;
  std::vector<Folder> source_folders_;
  std::map<std::string, Listing> listings_;
  std::set<std::string> visited_folders_;
  std::set<std::pair<os::FileIdentity, std::string>> offered_;
  Strings searched_;
};

class SourceFiles : public Kind {
 public:
  Strings files(const Demands& demands, const std::string& folder, const Strings& entries,
                Tier) const override {
    return source_entries(demands.request.name, folder, entries);
  }
};

}  // namespace

Strings arch_folders(const Target& target, bool precise) {
  Strings folders;
  if (target.gpu) {
    folders.push_back(Arch{*target.gpu, 'a'}.folder());
    for (Version nearest = *target.gpu; nearest.minor >= 0; --nearest.minor) {
      folders.push_back(Arch{nearest, 'f'}.folder());
      folders.push_back(Arch{nearest}.folder());
    }
  }
  if (target.gpu != kHopper || precise) append_unique(folders, std::string(kEveryGpuFolder));
  return folders;
}

Strings search(const Request& request, const Kind& kind, const System& system, const Target& target,
               const std::function<bool(Candidate)>& visit, Reach reach) {
  return Search(request, kind, system, target, visit).run(reach);
}

std::vector<Candidate> files_under_roots(const Request& request, const Kind& kind, Format format) {
  std::vector<Candidate> files;
  // For the CPU, the tiers between them reach every variant folder.
  search(request, kind, Bundle(format), Target{}, [&](Candidate candidate) {
    if (candidate.tier != Tier::kSource) files.push_back(std::move(candidate));
    return true;
  });
  return files;
}

Strings sources_under_roots(const Request& request) {
  Strings paths;
  for (const Candidate& source : files_under_roots(request, SourceFiles(), kNativeFormat)) {
    paths.push_back(source.path);
  }
  return paths;
}

Strings all_roots(const Request& request) {
  Strings roots = request.override_roots;
  roots.insert(roots.end(), request.roots.begin(), request.roots.end());
  if (request.roots.empty()) roots.push_back(default_root());
  return roots;
}

}  // namespace archload::host
