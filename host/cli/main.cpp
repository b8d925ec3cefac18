// Parses the command line, and turns failures into messages and exit statuses.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>
#include <functional>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/python.hpp"
#include "os/process.hpp"

namespace archload::host::cli {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", ARCHLOAD_VERSION_TEXT);
    app_.require_subcommand(0, 1);
    app_.allow_windows_style_options(false);  // a path may start with a slash
    app_.add_flag("--json", json_, "Print JSON");
    app_.footer("Exit status: 0 for yes, 1 for no, 2 for bad usage.");

    CLI::App& explain_command =
        add("explain", "Show what would load and why; runs and builds nothing",
            [this] { return explain(plugin_, json_); });
    add_plugin_options(explain_command);
    explain_command.add_option("--processor", plugin_.processor, "Simulate aarch64 or x86-64")
        ->needs("--gpu");
    add_plugin_options(add("load", "Load a plugin, building it if need be, and list its ops",
                           [this] { return load(plugin_, json_); }));

    CLI::App& list_command =
        add("list", "Show the plugins that can be opened, and the file that each would load",
            [this] { return list(plugin_, json_); });
    add_list(list_command, "--root", plugin_.options.roots,
             "A folder that holds variant folders; repeatable");
    add_target_options(list_command);

    add("inspect", "Show what a library, or any file with device code, holds",
        [this] { return inspect(path_, json_); })
        .add_option("FILE", path_,
                    "A library, program, archive, cubin, fatbin, PTX file or package")
        ->required();

    add_check_options(add("check", "Say whether an environment's packages run on a GPU",
                          [this] { return check(check_, json_); }));

    add_audit_options(add("audit", "Show which GPUs a file, folder or package serves",
                          [this] { return audit(audit_, json_); }));

    add_slim_options(add("slim", "Cut a library, folder or wheel down to the code for some GPUs",
                         [this] { return slim(slim_, json_); }));
    add_split_options(add("split", "Move a wheel's device code into a wheel for each architecture",
                          [this] { return split_wheel(split_, json_); }));

    add_site_packages(add("doctor", "Check the driver, devices, CUDA libraries and settings",
                          [this] { return doctor(site_packages_, json_); }),
                      site_packages_);

    CLI::App& find_command =
        add("find", "Show where a CUDA library is", [this] { return find(find_, json_); });
    find_command.add_option("LIB", find_.library, "A name such as cudart or driver, or a soname")
        ->required();
    find_command.add_option("--cuda", find_.cuda, "The CUDA major it must belong to, such as 12");
    add_site_packages(find_command, find_.site_packages);

    add_author_commands();
  }

  int run(const Strings& arguments) {
    try {
      app_.parse(Strings(arguments.rbegin(), arguments.rend() - 1));  // CLI11 takes them reversed
      if (action_) return action_();
      std::fputs(app_.help().c_str(), stderr);
      return kBadUsage;
    } catch (const CLI::Success& help_or_version) {
      return app_.exit(help_or_version);
    } catch (const CLI::ParseError& error) {
      json_ = contains(arguments, "--json");
      const bool unknown =
          app_.get_subcommands().empty() && arguments.size() > 1 && !arguments[1].starts_with('-');
      return report(unknown ? describe_unknown_command(arguments[1])
                            : std::string(error.what()) + ". See --help.",
                    kBadUsage);
    } catch (const HostError& error) {
      return report(error.what(), error.status() == ARCHLOAD_INVALID_ARGUMENT ? kBadUsage : kNo);
    } catch (const std::exception& error) {
      return report(error.what(), kNo);
    }
  }

 private:
  CLI::App& add(const char* name, const char* description, const std::function<int()>& action) {
    CLI::App& command = *app_.add_subcommand(name, description);
    command_names_.emplace_back(name);
    command.add_flag("--json", json_, "Print JSON");
    command.callback([this, action] { action_ = action; });
    return command;
  }

  static CLI::Option* add_list(CLI::App& command, const char* name, Strings& list,
                               const char* description) {
    return command.add_option(name, list, description)->allow_extra_args(false);
  }

  static void add_site_packages(CLI::App& command, Strings& list) {
    add_list(command, "--site-packages", list, "Look here for NVIDIA's pip packages; repeatable");
  }

  void add_target_options(CLI::App& command) {
    CLI::Option* gpu =
        command.add_option("--gpu", plugin_.gpu, "Simulate H100, sm120, 12.0, cpu, ...");
    command.add_option("--driver", plugin_.driver, "Simulate a driver: 570.124, or its CUDA, 12.8");
    command.add_option("--device", plugin_.device, "A real GPU's number; default 0, else the CPU")
        ->transform(gpu_number())
        ->excludes(gpu);
    add_site_packages(command, plugin_.options.site_packages);
  }

  void add_plugin_options(CLI::App& command) {
    CallerOptions& options = plugin_.options;
    command.add_option("NAME", plugin_.name, "The plugin, such as common_ops")->required();
    add_list(command, "--root", options.roots, "A folder that holds variant folders; repeatable");
    command.add_flag("--precise", options.precise, "Never take fast math");
    command.add_flag_callback(
        "--strict", [&options] { options.strict = true; }, "Accept only the arch tier");
    command.add_option("--variant", options.variant, "Force one variant folder on GPUs");
    add_list(command, "--require-op", options.required_ops, "Demand an op; repeatable")
        ->delimiter(',');
    add_target_options(command);
    CLI::Option* foreign =
        command.add_flag("--foreign", plugin_.foreign, "Judge libraries that have no manifest");
    add_list(command, "--provided", plugin_.provided,
             "A glob of libraries that the process supplies")
        ->needs(foreign);
  }

  void add_author_commands() {
    CLI::App& new_command = add("new", "Write a working plugin project into ./NAME/",
                                [this] { return new_plugin(plugin_.name, with_triton_, json_); });
    new_command.add_option("NAME", plugin_.name, "The new plugin's name")->required();
    new_command.add_flag("--triton", with_triton_, "With a Triton kernel, not CUDA C++");

    CLI::App& fatbin_command = add("fatbin", "Join cubins and PTX into a fatbin, for a plugin",
                                   [this] { return fatbin(files_, path_, json_); });
    fatbin_command.add_option("FILE", files_, "The same kernels, compiled for different GPUs")
        ->required();
    fatbin_command.add_option("-o,--output", path_, "The fatbin to write")->required();

    add_build_options(add("build", "Build a plugin's source for some GPUs, with none present",
                          [this] { return build(build_, json_); }));

    add("tune", "Time a Triton plugin's configurations on this GPU, and write their table",
        [this]() -> int {
          run_python("archload.triton", json_ ? Strings{"--tune", "--json", "--", path_}
                                              : Strings{"--tune", "--", path_});
        })
        .add_option("FILE", path_, "The .py file that declares the ops")
        ->required();

    CLI::App& command = add("verify", "Run every variant that works here, and compare them",
                            [this] { return verify(verify_, json_); });
    PluginArgs& plugin = verify_.plugin;
    command.add_option("NAME", plugin.name, "The plugin")->required();
    add_list(command, "--root", plugin.options.roots, "A folder of variants or source; repeatable");
    add_list(command, "--op", verify_.ops, "Only this op; repeatable")->delimiter(',');
    command.add_option("--device", plugin.device, "Only this GPU; default one of each kind")
        ->transform(gpu_number());
    command.add_flag("--must-compare", verify_.must_compare, "Fail if an op cannot be compared");
    add_site_packages(command, plugin.options.site_packages);

    add("cache", "List or clear the plugins built from source",
        [this] { return cache_action_ == "list" ? list_cache(json_) : clear_cache(json_); })
        .add_option("ACTION", cache_action_, "list or clear")
        ->check(CLI::IsMember({"list", "clear"}))
        ->required();
  }

  void add_build_options(CLI::App& command) {
    command.add_option("PATH", build_.path, "A .cu, .cpp or .py file, or a folder of source")
        ->check(not_empty())
        ->required();
    add_list(command, "--gpu", build_.gpus, "Build for these: H100,sm80,9.0+PTX,cpu; repeatable")
        ->required();
    command.add_option("-o,--output", build_.output, "The root that gets the variant folders")
        ->check(not_empty())
        ->required();
    command
        .add_option("--driver", build_.driver,
                    "The oldest driver to serve: 570.124, or its CUDA, 12.8")
        ->check(not_empty());
    add_site_packages(command, build_.site_packages);
  }

  void add_check_options(CLI::App& command) {
    command
        .add_option("PATH", check_.path,
                    "A virtual environment, conda prefix or unpacked image; default the active one")
        ->check(not_empty());
    add_list(command, "--gpu", check_.gpus,
             "H100, \"RTX 5090\", sm90, ...; default this machine's");
    command.add_option("--driver", check_.driver, "A driver: 570.124, or its CUDA, 12.8")
        ->check(not_empty());
    add_list(command, "--exclude", check_.excluded,
             "A glob of packages or files to leave out; repeatable");
  }

  void add_audit_options(CLI::App& command) {
    command.add_option("PATH", audit_.paths, "Files, folders, wheels or .conda packages")
        ->required();
    add_list(command, "--require", audit_.require,
             "Fail unless these are served: [NAME=]sm80,sm90a; repeatable");
    add_list(command, "--gpu", audit_.gpus, "Show these GPUs, not the usual ones");
    command.add_option("--driver", audit_.driver, "Simulate a driver: 570.124, or its CUDA, 12.8")
        ->check(not_empty());
    add_list(command, "--provided", audit_.provided, "A glob of libraries that users will have");
    command.add_flag("--kernels", audit_.kernels, "Name the kernels that each GPU lacks");
    command.add_flag("--allow-partial", audit_.allow_partial,
                     "Let partial coverage meet --require");
    add_list(command, "--ignore", audit_.ignored, "Pass over problems of this code; repeatable");
    add_list(command, "--exclude", audit_.excluded, "A glob of libraries not to audit; repeatable");
    command
        .add_option("--baseline", audit_.baseline,
                    "Fail only for GPUs and kernels lost since this output of --json")
        ->check(not_empty());
    CLI::Option* config = command
                              .add_option("--config", audit_.config,
                                          "Take options from this file, not ./pyproject.toml")
                              ->check(not_empty());
    command.add_flag("--no-config", audit_.no_config, "Take no options from a file")
        ->excludes(config);
  }

  void add_slim_options(CLI::App& command) {
    command.add_option("PATH", slim_.path, "A library, a fatbin, a folder or a .whl")->required();
    CLI::Option* gpus =
        add_list(command, "--gpu", slim_.gpus, "Keep the code for these: sm90,sm100; repeatable");
    command.add_flag("--best", slim_.best, "Keep only the image that the driver would pick");
    CLI::Option* output =
        command.add_option("-o,--output", slim_.output, "The new file or folder, or where it goes");
    command.add_flag("--in-place", slim_.in_place, "Replace each file by its slimmed copy")
        ->excludes(output);
    CLI::Option* dry_run = command.add_flag("--dry-run", slim_.dry_run, "Only print the sizes");
    command.add_flag("--variants", slim_.variants, "Write a labelled wheel for each architecture")
        ->excludes(gpus, dry_run);
    add_list(command, "--exclude", slim_.excluded,
             "A glob of libraries to leave whole; repeatable");
    add_list(command, "--allow-empty", slim_.may_be_emptied,
             "A glob of libraries that may lose all their device code; repeatable");
  }

  void add_split_options(CLI::App& command) {
    command.add_option("WHEEL", split_.path, "A .whl for Linux")->required();
    command.add_option("-o,--output", split_.output, "The folder for the new wheels")->required();
    command.add_flag("--optional", split_.optional, "Make the device wheels extras, as NAME[sm90]");
    add_list(command, "--exclude", split_.excluded,
             "A glob of libraries to leave whole; repeatable");
  }

  std::string describe_unknown_command(std::string_view typed) const {
    const std::string meant = closest_spelling(typed, command_names_);
    return fmt::format("{} is not a command. {}", in_quotes(typed),
                       meant.empty() ? "They are " + join(command_names_, ", ") + "."
                                     : "Did you mean " + meant + "?");
  }

  // As from an unset variable. The parser would take it for no option at all.
  static CLI::Validator not_empty() {
    return {
        [](const std::string& typed) { return std::string(typed.empty() ? "it is empty" : ""); },
        ""};
  }

  // Also takes cuda:1, as frameworks write it.
  static CLI::Validator gpu_number() {
    const auto check = [](std::string& typed) -> std::string {
      if (typed.starts_with("cuda:")) typed.erase(0, 5);
      if (parse_number(typed)) return "";
      return in_quotes(typed) +
             " is not a GPU's number. To simulate a target or the CPU, use --gpu";
    };
    return {check, ""};
  }

  int report(const std::string& message, int status) const {
    if (json_) print_json({{"error", message}});
    std::fprintf(stderr, "archload: %s\n", printable_lines(message).c_str());
    return status;
  }

  CLI::App app_{"Picks, checks and loads the right build of a GPU plugin.", "archload"};
  Strings command_names_;
  std::function<int()> action_;
  bool json_ = false;
  PluginArgs plugin_;
  FindArgs find_;
  BuildArgs build_;
  VerifyArgs verify_;
  std::string cache_action_;
  CheckOptions check_;
  AuditOptions audit_;
  SlimOptions slim_;
  SplitOptions split_;
  std::string path_;
  Strings files_;
  bool with_triton_ = false;
  Strings site_packages_;
};

}  // namespace
}  // namespace archload::host::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the options above could throw
int main(int argc, char** argv) {
  const archload::host::os::Utf8Program program(argc, argv);
  const int status = archload::host::cli::CommandLine().run(program.arguments);
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
  std::perror("archload: cannot write the output");
  return archload::host::cli::kNo;
}
