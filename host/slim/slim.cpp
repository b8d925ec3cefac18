#include "slim/slim.hpp"

#include <algorithm>

#include "audit/gpu_lists.hpp"
#include "base/error.hpp"
#include "os/files.hpp"
#include "os/output_file.hpp"
#include "slim/job.hpp"

namespace archload::host::slim {
namespace {

Gpus parse_gpus(const Strings& typed) {
  Gpus gpus;
  for (const std::string& list : typed) {
    for (const audit::ListedGpu& gpu : audit::parse_gpu_list(list)) {
      if (!gpu.arch) {
        fail(ARCHLOAD_INVALID_ARGUMENT, "--gpu takes GPUs only. Code for the CPU always stays.");
      }
      append_unique(gpus, gpu.arch->capability);
    }
  }
  if (gpus.empty())
    fail(ARCHLOAD_INVALID_ARGUMENT, "--gpu names no GPU. Write it like sm90,sm100.");
  std::sort(gpus.begin(), gpus.end());
  return gpus;
}

// A link beside its target is one of a library's names. Any other may lead into a shared store.
std::string resolve_input(const SlimOptions& options) {
  const std::string named = os::absolute_path(options.path);
  if (!os::identify(named)) fail(ARCHLOAD_NOT_FOUND, "{} does not exist.", printable(options.path));
  std::string real = os::real_path(named);
  if (options.in_place && !os::is_folder(real) &&
      os::parent_path(real) != os::real_path(os::parent_path(named))) {
    fail(ARCHLOAD_INVALID_ARGUMENT,
         "{} is a link to {}, which others may use too. Name that file to slim it in place.",
         printable(options.path), printable(real));
  }
  return real;
}

// The real path of something that need not exist yet.
std::string resolve_new(const std::string& path) {
  if (os::identify(path)) return os::real_path(path);
  if (os::parent_path(path) == path) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "--output is on {}, which is no drive or folder here.",
         printable(path));
  }
  return os::join_path(resolve_new(os::parent_path(path)), os::file_name(path));
}

std::string resolve_output(const SlimOptions& options, const std::string& input) {
  const std::string& typed = *options.output;
  if (trim(typed).empty()) fail(ARCHLOAD_INVALID_ARGUMENT, "--output is empty.");
  std::string output = os::absolute_path(typed);
  const bool of_folder = os::is_folder(input);
  const bool names_a_folder = os::comparable(typed).ends_with('/') || os::is_folder(output) ||
                              (audit::is_wheel(options.path) && !audit::is_wheel(output));
  if (!of_folder && names_a_folder) output = os::join_path(output, os::file_name(options.path));

  const std::string real = resolve_new(output);
  const std::optional<std::string> inside = os::path_below(input, real);
  if (inside == "") {
    fail(ARCHLOAD_INVALID_ARGUMENT,
         "With --output {}, the result is the input itself. To replace it, use --in-place.",
         printable(typed));
  }
  if (inside) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "--output {} is inside the input. Choose a place outside it.",
         printable(typed));
  }
  const bool is_empty_folder = of_folder && os::is_folder(real) && os::list_folder(real).empty();
  if (os::kind_of_entry(output) != os::EntryKind::kNone && !is_empty_folder) {
    fail(ARCHLOAD_UNUSABLE, "{} exists already. Remove it, or choose another --output.",
         printable(output));
  }
  return real;
}

// The folders that an output needs above it. Those that are new go again if they stay empty.
class FoldersAbove {
 public:
  explicit FoldersAbove(const std::string& output) {
    for (std::string path = os::parent_path(output); !os::identify(path);
         path = os::parent_path(path)) {
      made_.push_back(path);
    }
    os::make_folders(os::parent_path(output), os::Access::kByUmask);
  }
  ~FoldersAbove() {
    for (const std::string& path : made_) os::remove_if_empty(path);
  }
  FoldersAbove(const FoldersAbove&) = delete;
  FoldersAbove& operator=(const FoldersAbove&) = delete;

 private:
  Strings made_;
};

}  // namespace

Outcome run_slim(const SlimOptions& options, const Monitor& monitor) {
  Job job{options, monitor, parse_gpus(options.gpus), resolve_input(options), ""};
  if (!options.output && !options.in_place && !options.dry_run) {
    fail(ARCHLOAD_INVALID_ARGUMENT,
         "Say where the result goes: --output, --in-place or --dry-run.");
  }
  const std::string destination = options.output ? resolve_output(options, job.input) : job.input;
  if (!options.dry_run) job.destination = destination;
  os::survive_file_size_limit();
  try {
    const FoldersAbove folders(options.dry_run ? job.input : destination);
    Outcome outcome = audit::is_wheel(options.path) ? slim_wheel(job) : slim_files(job);
    outcome.gpus = job.gpus;
    outcome.output = job.destination;
    return outcome;
  } catch (const os::WriteError& error) {
    job.refuse(error.what());
  }
}

}  // namespace archload::host::slim
