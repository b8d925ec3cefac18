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
    fail(ARCHLOAD_INVALID_ARGUMENT, "--gpu names no GPU. Write it like --gpu sm90,sm100.");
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
  if (!is_empty_folder) require_absent(real);
  return real;
}

std::string resolve_destination(const SlimOptions& options, const std::string& input) {
  if (options.variants) {
    if (!audit::is_wheel(options.path) || !options.output) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "--variants takes a wheel, and a folder as --output.");
    }
    return resolve_output_folder(*options.output);
  }
  if (!options.output && !options.in_place && !options.dry_run) {
    fail(ARCHLOAD_INVALID_ARGUMENT,
         "Say where the result goes: --output, --in-place or --dry-run.");
  }
  const std::string destination = options.output ? resolve_output(options, input) : input;
  return options.dry_run ? "" : destination;
}

}  // namespace

Strings gpu_names(const Gpus& gpus) {
  Strings names;
  for (const Version gpu : gpus) names.push_back(Arch{gpu}.folder());
  return names;
}

Outcome run_slim(const SlimOptions& options, const Monitor& monitor) {
  Job job{{options.path, "slimmed", monitor}, options};
  if (!options.variants) job.gpus = parse_gpus(options.gpus);
  job.input = resolve_input(options);
  job.destination = resolve_destination(options, job.input);
  os::survive_file_size_limit();
  try {
    if (options.variants) return slim_to_variants(job);
    const NewFolders folders(os::parent_path(options.dry_run ? job.input : job.destination));
    Outcome outcome = audit::is_wheel(options.path) ? slim_wheel(job) : slim_files(job);
    outcome.gpus = job.gpus;
    outcome.output = job.destination;
    return outcome;
  } catch (const os::WriteError& error) {
    job.refuse(error.what());
  }
}

}  // namespace archload::host::slim
