#include "split/split.hpp"

#include <list>

#include "base/error.hpp"
#include "cuda/coverage.hpp"
#include "os/output_file.hpp"
#include "slim/job.hpp"
#include "slim/record.hpp"
#include "slim/wheel_file.hpp"
#include "split/fillers.hpp"
#include "split/library.hpp"
#include "split/metadata.hpp"

namespace archload::host::splitting {
namespace {

using audit::Library;
using slim::WheelFiles;

bool is_licence(const std::string& name_in_dist_info) {
  const std::string name = lowercase(name_in_dist_info);
  return name.starts_with("licen") || name.starts_with("copying") || name.starts_with("notice") ||
         name.starts_with("authors");
}

class WheelSplitter {
 public:
  WheelSplitter(const slim::Task& task, const SplitOptions& options, const std::string& folder)
      : task_(task),
        options_(options),
        folder_(folder),
        staging_(folder),
        wheel_(task, staging_),
        fields_(wheel_.name_fields()),
        metadata_(wheel_.text_of(wheel_.dist_info + "METADATA")) {}

  Outcome run() {
    set_text(note_.distribution, metadata_.name(), "Name");
    set_text(note_.release, metadata_.version(), "Version");
    choose_libraries();
    plan_packs();
    slim::require_absent(path_of(fields_[0]));
    for (const std::string& pack : names_of(all_packs_))
      slim::require_absent(path_of(name_for(pack)));
    for (const Library* library : libraries_) stage_library(*library);

    host_files_[wheel_.dist_info + "METADATA"] = staging_.new_file(
        metadata_.of_host(options_.optional ? Strings{} : names_of(all_packs_), extras()));
    add_wheel(fields_[0], wheel_.write_changed(host_files_, {}));
    std::map<std::string, uint64_t> sizes;
    for (const std::string& pack : names_of(all_packs_)) sizes[pack] = stage_device_wheel(pack);
    for (const Version gpu : known_gpus()) {
      Download download{Arch{gpu}.folder(), {}, outcome_.wheels[0].bytes};
      for (const std::string& pack : names_of(note_.install[packs::place_of(gpu)])) {
        download.requirements.push_back(metadata_.name() + "-" + pack);
        download.bytes += sizes[pack];
      }
      outcome_.downloads.push_back(download);
    }
    outcome_.before = wheel_.size();
    outcome_.notes = wheel_.notes;
    notes_.append_to(outcome_.notes);
    wheel_.close();
    task_.publish_new(staged_);
    return outcome_;
  }

 private:
  // The filler prints these in a command, which someone will paste.
  template <size_t Size>
  void set_text(char (&field)[Size], const std::string& text, const char* what) const {
    if (text.empty() || text.size() >= Size || text[0] == '-' || !is_plain(text, "!") ||
        text.find_first_of("=/@") != std::string::npos) {
      task_.refuse(fmt::format("the {} in its METADATA, {}, is not valid", what, in_quotes(text)));
    }
    text.copy(field, Size);
  }

  void with_splitter(const Library& library, const std::function<void(LibrarySplitter&)>& work) {
    task_.monitor("Reading " + library.shown, 0);
    task_.on_library(library.shown, [&] {
      const FileBytes bytes(library.path);
      LibrarySplitter splitter(bytes);
      work(splitter);
    });
  }

  void choose_libraries() {
    constexpr uint64_t kWorthTelling = 256'000;
    slim::require_sound(task_, wheel_.libraries, options_.excluded);
    std::set<Version> architectures;
    for (const Library& library : wheel_.libraries) {
      if (!packs::needed_filler(library.facts.linkage).empty()) task_.refuse("it is split already");
      if (audit::is_excluded(library.shown, options_.excluded)) continue;
      std::string reason = rewrite::reason_to_leave_whole(library.facts);
      if (reason.empty() && library.facts.code.containers.empty()) continue;
      if (is_loose(library.kind)) reason = "is not a library";
      if (contains(os::file_name(library.shown), '$')) reason = "has a $ in its name";
      if (reason.empty()) {
        with_splitter(library, [&](const LibrarySplitter& splitter) {
          reason = splitter.obstacle();
          if (!reason.empty()) return;
          libraries_.push_back(&library);
          architectures.merge(splitter.architectures());
          if (splitter.bytes_that_stay() < kWorthTelling) return;
          notes_.add("Containers that cannot be moved stay in the host wheel", library.shown);
        });
      }
      if (!reason.empty()) notes_.add("Left as it is, where a file " + reason, library.shown);
    }
    architectures_ = {architectures.begin(), architectures.end()};
    if (architectures_.size() >= kMostPacks) {
      task_.refuse(fmt::format("it has code for more than {} architectures", kMostPacks - 1));
    }
    if (!libraries_.empty()) return;
    Strings reasons;
    notes_.append_to(reasons);
    fail(ARCHLOAD_UNUSABLE, "{} has no library with CUDA device code that can be split off. {}",
         printable(task_.typed), printable(join(reasons, " ")));
  }

  void plan_packs() {
    for (size_t pack = 0; pack <= architectures_.size(); ++pack) {
      const bool is_last = pack == architectures_.size();
      (is_last ? "other" : Arch{architectures_[pack]}.folder())
          .copy(note_.packs[pack], kPackNameSize);
    }
    for (const Library* library : libraries_) {
      if (filler_for(library->facts.machine, "").empty()) {
        task_.refuse(
            fmt::format("this archload was built without a filler for {0}. Build it where "
                        "there is a C compiler for {0} Linux",
                        library->facts.machine));
      }
      with_splitter(*library, [&](LibrarySplitter& splitter) {
        const PackTable& needed = splitter.assign(architectures_);
        for (size_t gpu = 0; gpu < needed.size(); ++gpu) note_.install[gpu] |= needed[gpu];
        all_packs_ |= splitter.describe({}).note.all_packs;
      });
    }
  }

  Strings names_of(uint32_t set) const {
    Strings names;
    for (const int pack : packs::members_of(set)) names.emplace_back(note_.packs[pack]);
    return names;
  }

  // Those that people have, and that the wheel has any code for.
  std::set<Version> known_gpus() const {
    std::set<Version> gpus(architectures_.begin(), architectures_.end());
    gpus.insert(std::begin(kListedGpus), std::end(kListedGpus));
    std::erase_if(gpus, [&](Version gpu) { return note_.install[packs::place_of(gpu)] == 0; });
    return gpus;
  }

  Extras extras() const {
    if (!options_.optional) return {};
    Extras extras;
    for (const Version gpu : known_gpus()) {
      extras.emplace_back(Arch{gpu}.folder(), names_of(note_.install[packs::place_of(gpu)]));
    }
    extras.emplace_back("all-gpus", names_of(all_packs_));
    return extras;
  }

  std::string name_for(const std::string& pack) const { return fields_[0] + "_" + pack; }

  std::string path_of(const std::string& distribution) const {
    Strings fields = fields_;
    fields[0] = distribution;
    return os::join_path(folder_, join(fields, "-") + ".whl");
  }

  // NAME-VERSION.data/ has each wheel's own name.
  std::string entry_in(const std::string& pack, const std::string& entry) const {
    const std::string top = split(entry, "/")[0];
    if (!top.ends_with(".data") || !top.starts_with(wheel_.dist_info.substr(0, top.size() - 4))) {
      return entry;
    }
    return fmt::format("{}-{}.data{}", name_for(pack), fields_[1], entry.substr(top.size()));
  }

  void stage_library(const Library& library) {
    const std::string& entry = wheel_.entry_of(library).name;
    const std::string name = os::file_name(library.shown);
    const std::string folder = entry.substr(0, entry.rfind('/') + 1);
    with_splitter(library, [&](LibrarySplitter& splitter) {
      splitter.assign(architectures_);
      packs::Split split = splitter.describe(note_);
      const std::string build = slim::hash_of(FileBytes(library.path)).hex();
      // No two fillers are equal: an installer might link them, and only one would then be run.
      const std::string stamp = slim::hash_of(MemoryBytes(build + entry)).hex().substr(0, kIdSize);
      // A wheel holds no links, so a library is often there under several names.
      const auto [first, is_first] = first_names_.try_emplace(folder + build, name);
      build.copy(split.note.build, kIdSize);
      stamp.copy(split.note.stamp, kIdSize);
      first->second.copy(split.note.file, sizeof split.note.file - 1);
      host_files_[folder + packs::filler_file(name)] =
          staging_.new_file(filler_for(library.facts.machine, stamp));
      const std::string& host = host_files_[entry] = staging_.new_path();
      task_.write(splitter.host(split, name), host, "Splitting " + library.shown);
      if (is_first) stage_packs(splitter, split.note, folder);

      std::list<FileBytes> opened;
      std::map<int, const Bytes*> written;
      for (const int index : packs::members_of(split.note.all_packs)) {
        written[index] = &opened.emplace_back(pack_path(split.note, index, folder));
      }
      splitter.check(FileBytes(host), name, written);
    });
    os::remove_all(library.path);
  }

  std::string& pack_path(const SplitNote& note, int index, const std::string& folder) {
    const std::string pack = note.packs[index];
    return pack_files_[pack][entry_in(pack, folder + packs::pack_file(note.file, pack))];
  }

  void stage_packs(LibrarySplitter& splitter, const SplitNote& note, const std::string& folder) {
    const std::string step = "Packing " + folder + note.file;
    const std::string images = staging_.new_path();
    os::OutputFile file(images);
    splitter.compress([&](std::string_view chunk) {
      file.append(chunk);
      task_.monitor(step, 0);
    });
    file.finish();
    for (const int index : packs::members_of(note.all_packs)) {
      const std::string& path = pack_path(note, index, folder) = staging_.new_path();
      task_.write(splitter.pack(note, index, FileBytes(images)), path, step);
    }
    os::remove_all(images);
  }

  uint64_t stage_device_wheel(const std::string& pack) {
    const std::string dist_info = fmt::format("{}-{}.dist-info/", name_for(pack), fields_[1]);
    WheelFiles& files = pack_files_[pack];
    files[dist_info + "METADATA"] = staging_.new_file(metadata_.of_pack(pack));
    for (const audit::ZipEntry& entry : wheel_.entries()) {
      if (!entry.name.starts_with(wheel_.dist_info) || entry.name.ends_with('/')) continue;
      const std::string name = entry.name.substr(wheel_.dist_info.size());
      if (name != "WHEEL" && !is_licence(name)) continue;
      files[dist_info + name] = staging_.new_file(wheel_.text_of(entry.name));
    }
    add_wheel(name_for(pack), wheel_.write_another(dist_info, files));
    for (const auto& [name, path] : files) os::remove_all(path);
    return outcome_.wheels.back().bytes;
  }

  void add_wheel(const std::string& distribution, const slim::StagedWheel& wheel) {
    staged_[path_of(distribution)] = wheel.path;
    outcome_.wheels.push_back({path_of(distribution), wheel.size});
  }

  const slim::Task& task_;
  const SplitOptions& options_;
  std::string folder_;
  slim::Staging staging_;
  slim::WheelFile wheel_;
  Strings fields_;  // of its name
  Metadata metadata_;
  slim::Notes notes_;
  std::vector<const Library*> libraries_;  // that are split
  Architectures architectures_;
  SplitNote note_{};  // what all their notes share
  uint32_t all_packs_ = 0;
  std::map<std::string, std::string> first_names_;  // of a build in a folder
  WheelFiles host_files_;
  std::map<std::string, WheelFiles> pack_files_;  // by the pack's name
  std::map<std::string, std::string> staged_;
  Outcome outcome_;
};

}  // namespace

Outcome run_split(const SplitOptions& options, const slim::Monitor& monitor) {
  if (!os::identify(options.path)) {
    fail(ARCHLOAD_NOT_FOUND, "{} does not exist.", printable(options.path));
  }
  if (!audit::is_wheel(options.path)) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "{} is not a wheel. For a library or a folder, there is slim.",
         printable(options.path));
  }
  const std::string folder = slim::resolve_output_folder(options.output);
  const std::string host = os::join_path(folder, os::file_name(options.path));
  if (os::identify(host) == os::identify(options.path)) {
    fail(ARCHLOAD_INVALID_ARGUMENT,
         "--output {} holds the input, whose name the host wheel takes. Choose another folder.",
         printable(options.output));
  }
  slim::require_absent(host);
  const slim::Task task{options.path, "split", monitor};
  os::survive_file_size_limit();
  try {
    const slim::NewFolders folders(folder);
    return WheelSplitter(task, options, folder).run();
  } catch (const os::WriteError& error) {
    task.refuse(error.what());
  }
}

}  // namespace archload::host::splitting
