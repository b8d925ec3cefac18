#include "check/check.hpp"

#include <set>
#include <unordered_map>

#include "audit/gpu_lists.hpp"
#include "audit/limits.hpp"
#include "audit/modules.hpp"
#include "base/error.hpp"
#include "check/needs.hpp"
#include "cuda/layouts.hpp"
#include "cuda/names.hpp"
#include "dependencies/system.hpp"
#include "os/files.hpp"
#include "select/several_gpus.hpp"

namespace archload::host::checking {
namespace {

using audit::Library;
using Owners = std::unordered_map<std::string, std::set<Owner>>;  // by a file's comparable path

std::vector<Machine> machines_for(const CheckOptions& options) {
  std::optional<Version> driver;
  if (options.driver) driver = parse_driver(*options.driver);
  std::vector<Machine> machines;
  for (const std::string& list : options.gpus) {
    const std::vector<audit::ListedGpu> gpus = audit::parse_gpu_list(list);
    if (gpus.empty() ||
        !std::ranges::all_of(gpus, [](const auto& gpu) { return gpu.arch.has_value(); })) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "--gpu {} names no GPU. Write it like H100 or sm90.",
           in_quotes(list));
    }
    for (const audit::ListedGpu& gpu : gpus) {
      machines.push_back({{.gpu = gpu.arch->capability, .driver = driver, .simulated = true}});
    }
  }
  if (!machines.empty()) return machines;
  // Starting CUDA takes longer than the whole check.
  for (Target& target : targets_of({ARCHLOAD_DEVICE_ANY, 0}, Ask::kWithoutInitIfCertain)) {
    if (!target.gpu) {
      fail(ARCHLOAD_INVALID_ARGUMENT,
           "There is no GPU here to check against, so name one, as in --gpu H100. {}", target.note);
    }
    if (driver) target.driver = driver;
    target.simulated = driver.has_value();
    machines.push_back({target, image_switches()});
  }
  return machines;
}

// conda lists what it installs, pip's records among them, so its own name for a package comes
// first.
Owners find_owners(Inventory& inventory, const std::string& root) {
  Owners owners;
  for (const Library& file : inventory.with_code) owners[os::comparable(file.path)];
  std::set<const std::set<Owner>*> settled;
  std::ranges::stable_partition(inventory.records,
                                [](const std::string& path) { return path.ends_with(".json"); });
  for (const std::string& record : inventory.records) {
    const std::string shown = os::path_below(root, record).value_or(record);
    std::vector<std::set<Owner>*> listed;
    try {
      const std::optional<Owner> owner = read_record(
          record, os::read_file(record, audit::limits::kRecordBytes), [&](const std::string& path) {
            const auto found = owners.find(os::comparable(path));
            if (found != owners.end() && !settled.contains(&found->second))
              listed.push_back(&found->second);
          });
      if (!owner) inventory.unread.push_back({shown, "is not a record of a package"});
      for (std::set<Owner>* each : owner ? listed : decltype(listed){}) {
        each->insert(*owner);
        if (record.ends_with(".json")) settled.insert(each);
      }
    } catch (const os::UnreadableFile& error) {
      inventory.unread.push_back({shown, error.what()});
    }
  }
  return owners;
}

// What no record lists goes by its folder, or by the top of its Python package.
Owner owner_by_folder(const Library& file) {
  const std::string site_packages = site_packages_above(file.path);
  if (site_packages.empty()) return {os::parent_path(file.shown) + "/", ""};
  return {split(os::comparable(*os::path_below(site_packages, file.path)), "/")[0], ""};
}

// Gives every file an owner, but for those that are excluded. Others may still need them.
void settle_owners(const std::vector<Library>& files, const Strings& globs, Owners& owners) {
  for (const Library& file : files) {
    std::set<Owner>& own = owners[os::comparable(file.path)];
    if (own.empty()) own.insert(owner_by_folder(file));
    std::erase_if(own, [&](const Owner& owner) {
      return std::ranges::any_of(globs, [&](const std::string& glob) {
        return os::matches_glob(audit::normal_package_name(glob),
                                audit::normal_package_name(owner.name));
      });
    });
    if (audit::is_excluded(file.shown, globs)) own.clear();
  }
}

class Judge {
 public:
  Judge(const Needs& needs, const Owners& owners) : needs_(needs), owners_(owners) {}

  const std::set<Owner>& owners_of(const Library& file) const {
    return owners_.at(os::comparable(file.path));
  }

  // A module's files are alternatives, and may be spread over packages.
  Outcome best_of(const audit::Module& module, const Machine& machine) const {
    std::optional<Outcome> best;
    for (const Library* file : module.libraries) {
      const bool is_nvidias =
          file->is_nvidias() || std::ranges::any_of(owners_of(*file), [](const Owner& owner) {
            return owner.name.starts_with("nvidia-");
          });
      Outcome own = judge_file(*file, is_nvidias, machine, needs_.find_fault(*file));
      if (!best || own.fate < best->fate) best = std::move(own);
    }
    return *best;
  }

 private:
  const Needs& needs_;
  const Owners& owners_;
};

std::string describe_cause(const Outcome& outcome) {
  if (outcome.fate == Fate::kRuns) return "";
  const std::string site_packages = site_packages_above("/" + outcome.file->shown);
  const std::string name = outcome.file->shown.substr(site_packages.size());
  return fmt::format("{} {}{}.", name, outcome.cause,
                     outcome.more_files == 0
                         ? ""
                         : fmt::format("; {} no better", outcome.more_files == 1
                                                             ? "1 more file fares"
                                                             : fmt::format("{} more files fare",
                                                                           outcome.more_files)));
}

}  // namespace

Check run_check(const CheckOptions& options) {
  const std::vector<Machine> machines = machines_for(options);
  const Environment environment = find_environment(options.path);
  Check check{environment.folders[0], {}, {}, {}};
  std::vector<Version> gpus;
  for (const Machine& machine : machines) {
    check.targets.push_back(machine.target);
    gpus.push_back(*machine.target.gpu);
  }
  Inventory inventory = take_inventory(environment, gpus);
  Owners owners = find_owners(inventory, check.folder);
  settle_owners(inventory.with_code, options.excluded, owners);
  const audit::Package package =
      audit::Package::of_libraries(check.folder, std::move(inventory.with_code));
  const Needs needs(environment, inventory, package);
  const Judge judge(needs, owners);

  struct Found {
    std::vector<std::vector<Outcome>> by_machine;
    std::set<std::string> files;
  };
  std::map<Owner, Found> by_owner;
  for (const audit::Module& module : audit::find_modules(package)) {
    std::set<Found*> sharing;
    for (const Library* file : module.libraries) {
      for (const Owner& owner : judge.owners_of(*file)) {
        by_owner[owner].files.insert(file->shown);
        sharing.insert(&by_owner[owner]);
      }
    }
    for (size_t index = 0; index < machines.size() && !sharing.empty(); ++index) {
      const Outcome outcome = judge.best_of(module, machines[index]);
      for (Found* found : sharing) {
        found->by_machine.resize(machines.size());
        found->by_machine[index].push_back(outcome);
      }
    }
  }
  std::set<const Library*> named;
  for (const auto& [owner, found] : by_owner) {
    std::optional<Outcome> worst;
    for (const std::vector<Outcome>& modules : found.by_machine) {
      Outcome own = judge_package(modules);
      if (!worst || own.fate > worst->fate) worst = std::move(own);
    }
    named.insert(worst->file);
    check.packages.push_back({owner,
                              worst->fate,
                              describe_cause(*worst),
                              worst->remedy,
                              {found.files.begin(), found.files.end()}});
  }
  for (const Library& file : package.libraries) {
    const std::optional<Judgement> damage =
        file.facts.defect ? file.facts.defect : file.facts.damage_from_editing();
    if (damage && !named.contains(&file) && !judge.owners_of(file).empty()) {
      inventory.unread.push_back({file.shown, damage->detail});
    }
  }
  std::ranges::stable_sort(check.packages, std::greater(), &CheckedPackage::fate);
  std::erase_if(inventory.unread, [&](const UnreadFile& file) {
    return audit::is_excluded(file.shown, options.excluded);
  });
  check.unread = std::move(inventory.unread);
  return check;
}

}  // namespace archload::host::checking
