#include "jit/compile.hpp"

#include <algorithm>
#include <set>
#include <thread>

#include "jit/command_lines.hpp"
#include "jit/compiler_output.hpp"
#include "jit/digest.hpp"
#include "jit/unlisted_inputs.hpp"
#include "os/files.hpp"
#include "os/linux/subprocess.hpp"
#include "os/log.hpp"

namespace archload::host {
namespace {

constexpr uint64_t kLargestOutput = uint64_t{4} << 30;
constexpr size_t kMostLinesKept = 200;
// Several ranks may be building, and each nvcc can take gigabytes.
constexpr unsigned kMostCompilersAtOnce = 8;
// Below this, nvcc's steps fail without saying why.
constexpr uint64_t kLeastFreeBytes = 4 << 20;

// nvcc's make rules cut a path off at a double quote. These are the files that it can have meant.
Strings files_meant_by(const std::string& seen) {
  if (os::is_file(seen)) return {seen};
  const std::string folder = os::parent_path(seen);
  const std::string start = os::file_name(seen.substr(0, seen.find_last_not_of(" \\") + 1));
  Strings files;
  for (const std::string& name : os::list_folder(folder)) {
    if (name.starts_with(start) && contains(name, '"'))
      files.push_back(os::join_path(folder, name));
  }
  return files.empty() ? Strings{seen} : files;
}

std::string shortened(Strings lines) {
  if (lines.size() > kMostLinesKept) {
    lines.resize(kMostLinesKept);
    lines.emplace_back("(ARCHLOAD_LOG=debug shows the rest)");
  }
  return join(lines, "\n");
}

class Compilation {
 public:
  Compilation(const Recipe& recipe, const Toolchain& toolchain, const std::string& prefix)
      : recipe_(recipe), toolchain_(toolchain), workspace_(recipe, prefix) {}

  Compiled run() {
    const std::vector<Step> units = unit_steps();
    const std::string nvcc_report = execute(units)[0].output;
    const Step link = link_step(units, nvcc_report);
    const std::string trace = execute({link})[0].output;

    std::set<std::string> code_files;
    for (const Step& unit : units) {
      for (const std::string& file : files_compiled(unit.make_rule(), toolchain_.nvcc.has_value()))
        code_files.insert(file);
    }
    Strings files = files_linked(trace);
    files.insert(files.end(), code_files.begin(), code_files.end());
    CompilerAccount account = ask_cxx(nvcc_report);
    Strings watched = possible_link_inputs(recipe_);
    add_files_in_options(watched);
    if (add_headers_asked_about(code_files, account.include_folders, watched)) {
      add_embedded_files(units, account.is_clang, watched);
    }
    Compiled compiled{os::read_file(link.product, kLargestOutput),
                      record_inputs(recipe_, files, watched, started_)};
    for (const std::string& path : account.programs) {
      const std::string program = workspace_.input_name(path);
      compiled.inputs.push_back({digest_of_program(program), program, true});
    }
    return compiled;
  }

 private:
  struct Step {
    Strings command;
    std::string product;
    bool links = false;

    std::string make_rule() const { return product + ".d"; }
  };

  Strings compiler_command() {
    if (!toolchain_.nvcc) return toolchain_.cxx.command;
    const std::string nvcc = workspace_.plain_program(toolchain_.nvcc->found.path);
    if (toolchain_.nvcc_picks_cxx) return {nvcc};
    return {nvcc, "-ccbin", workspace_.plain_command(toolchain_.cxx.command)};
  }

  std::vector<Step> unit_steps() {
    Strings start = compiler_command();
    for (const std::string& word : compile_arguments(recipe_, toolchain_, workspace_)) {
      start.push_back(word);
    }
    std::vector<Step> steps;
    for (size_t unit = 0; unit < recipe_.units.size(); ++unit) {
      const std::string stub = workspace_.write_stub(unit);
      Step step{start, stub + ".o"};
      step.command.insert(step.command.end(),
                          {"-MD", "-MF", step.make_rule(), "-c", stub, "-o", step.product});
      steps.push_back(std::move(step));
    }
    return steps;
  }

  Step link_step(const std::vector<Step>& units, const std::string& nvcc_report) const {
    Step step{toolchain_.cxx.command, workspace_.file("linked"), true};
    step.command.insert(step.command.end(), {"-o", step.product});
    for (const Step& unit : units) step.command.push_back(unit.product);
    for (const std::string& word : link_arguments(recipe_, toolkit_folders(nvcc_report))) {
      step.command.push_back(word);
    }
    return step;
  }

  static Strings toolkit_folders(const std::string& nvcc_report) {
    Strings folders;
    const std::string libraries = nvcc_setting(nvcc_report, "LIBRARIES");
    for (const std::string& word : split_list(libraries, contains(libraries, '"') ? "\"" : " ")) {
      if (word.starts_with("-L")) folders.push_back(word.substr(2));
    }
    // In NVIDIA's wheels, nvcc's own setting names a lib64 that is not there.
    if (const std::string top = nvcc_setting(nvcc_report, "TOP"); !top.empty()) {
      folders.push_back(top + "/lib");
    }
    return folders;
  }

  // Throws for the first that fails. In the C locale, as causes are known by their messages.
  std::vector<os::Finished> execute(const std::vector<Step>& steps) const {
    std::vector<Strings> commands;
    commands.reserve(steps.size());
    for (const Step& step : steps) commands.push_back(step.command);
    std::vector<os::Finished> results =
        os::run_programs(commands, {"TMPDIR=" + workspace_.path(), "LC_ALL=C"},
                         std::clamp(std::thread::hardware_concurrency(), 1U, kMostCompilersAtOnce));
    for (size_t index = 0; index < steps.size(); ++index) check(steps[index], results[index]);
    return results;
  }

  // Without nvcc's account of its steps, the linker's of its files, or any mention of the stub.
  Strings author_lines(const Step& step, const std::string& output) const {
    Strings lines = split(trim(output), "\n");
    std::erase_if(lines, [&](const std::string& line) {
      return line.empty() || line.starts_with("#$ ") || line.starts_with("# --error") ||
             line.find("from " + workspace_.file("unit")) != std::string::npos ||
             (step.links && !files_in_link_trace(line).empty());
    });
    for (std::string& line : lines) line = workspace_.with_real_paths(line);
    return lines;
  }

  bool ran_out_of_space(const std::string& output) const {
    const std::optional<os::Mount> mount = os::mount_of(workspace_.path());
    return (mount && mount->free_bytes < kLeastFreeBytes) ||
           output.find("No space left on device") != std::string::npos ||
           output.find("Disk quota exceeded") != std::string::npos;
  }

  void check(const Step& step, const os::Finished& result) const {
    const Strings lines = author_lines(step, result.output);
    log_debug("ran {}{}{}", join(step.command, " "), lines.empty() ? "" : "\n", join(lines, "\n"));
    if (result.succeeded && os::is_file(step.product)) return;
    if (ran_out_of_space(result.output)) {
      throw os::WriteError(static_cast<int>(std::errc::no_space_on_device),
                           "write in " + os::parent_path(workspace_.path()));
    }
    throw_if_passing(step, result, lines);
    const std::string error = first_error(lines);
    if (toolchain_.nvcc) throw_if_toolchains_fault(error, lines);
    throw CompileError({Verdict::kBuildFailed,
                        fmt::format("does not {} with {}: {}", step.links ? "link" : "compile",
                                    toolchain_.text(), error),
                        remedy_for(error, result.output), shortened(lines)},
                       error, inputs_of_failure(step, result));
  }

  void throw_if_passing(const Step& step, const os::Finished& result, const Strings& lines) const {
    const auto fail = [&](const std::string& cause, const char* remedy) {
      throw PassingError("was not built, as " + cause, remedy, shortened(lines));
    };
    const std::string program = workspace_.with_real_paths(step.command[0]);
    if (result.interrupted) fail(program + " " + result.ending, "Try again.");
    if (!os::is_folder(workspace_.path())) {
      fail("its folder in the cache was removed meanwhile", "Try again.");
    }
    if (const std::string cause = passing_cause(lines); !cause.empty()) {
      fail(program + " could not finish: " + cause,
           "Try again. If it recurs, check the free memory and the cache's disk.");
    }
    if (!result.exited || lines.empty()) {
      fail(program + " " + (result.succeeded ? "made no output" : result.ending),
           "Check that the compiler works, and that it has enough memory.");
    }
  }

  void throw_if_toolchains_fault(const std::string& error, const Strings& lines) const {
    const std::string is = "is CUDA " + toolchain_.nvcc->version.text();
    if (const std::string fault = toolkit_fault(error); !fault.empty()) {
      throw ToolchainError(is + ", and " + fault, "", shortened(lines));
    }
    if (std::none_of(lines.begin(), lines.end(), blames_host_compiler)) return;
    throw HostCompilerError(
        fmt::format("{}, and cannot work with {}: {}", is, toolchain_.host_compiler_text(), error),
        kNameAHostCompiler, shortened(lines));
  }

  const char* remedy_for(const std::string& error, const std::string& output) const {
    if (output.find("warning: null character") != std::string::npos ||
        output.find("UTF-16 (") != std::string::npos) {
      return "That file seems to be saved as UTF-16. Save it as UTF-8.";
    }
    const auto mentions = [&](const char* word) { return error.find(word) != std::string::npos; };
    if (mentions("-lcuda:") || error.ends_with("-lcuda")) {
      return "There is neither a driver nor a stub of one to link. Install the driver, or add a "
             "toolkit's lib64/stubs to LIBRARY_PATH.";
    }
    if (!toolchain_.nvcc &&
        (mentions(": cuda") || mentions("__global__") || mentions("__device__"))) {
      return "For the CPU it is compiled as C++: put CUDA code under #ifdef ARCHLOAD_WITH_CUDA.";
    }
    return "Mend that; the compiler's words follow.";
  }

  // A fatal error, such as a missing header, stops the compiler before it has seen every file.
  std::optional<Inputs> inputs_of_failure(const Step& step, const os::Finished& result) const {
    if (!os::is_file(step.make_rule()) || result.output.find("fatal error") != std::string::npos ||
        result.output.find("Assembler messages") != std::string::npos) {
      return std::nullopt;
    }
    const Strings files = files_compiled(step.make_rule(), toolchain_.nvcc.has_value());
    Strings watched;
    add_files_in_options(watched);
    add_headers_asked_about({files.begin(), files.end()}, ask_cxx(result.output).include_folders,
                            watched);
    return record_inputs(recipe_, files, watched, started_);
  }

  // With nvcc's own folders and program, where it took part.
  CompilerAccount ask_cxx(const std::string& nvcc_report) const {
    Strings command = toolchain_.cxx.command;
    command.insert(command.end(), recipe_.flags.host.begin(), recipe_.flags.host.end());
    command.insert(command.end(), {"-E", "-v", "-xc++", "/dev/null"});
    CompilerAccount account = parse_compiler_account(os::run_program(command, {"LC_ALL=C"}).output);
    for (const char* setting : {"INCLUDES", "SYSTEM_INCLUDES"}) {
      for (const std::string& word : split_list(nvcc_setting(nvcc_report, setting), "\"")) {
        if (contains(word, '/')) account.include_folders.push_back(word.substr(word.find('/')));
      }
    }
    if (const std::string folder = nvcc_setting(nvcc_report, "_HERE_"); !folder.empty()) {
      account.programs.push_back(folder + "/nvcc");
    }
    return account;
  }

  void add_files_in_options(Strings& watched) const {
    Strings options = options_from_environment(toolchain_.nvcc.has_value());
    options.insert(options.end(), recipe_.flags.host.begin(), recipe_.flags.host.end());
    options.insert(options.end(), recipe_.flags.nvcc.begin(), recipe_.flags.nvcc.end());
    for (const std::string& file : files_named_in(options))
      watched.push_back(workspace_.input_name(file));
  }

  // Adds every place where one could come or go. Returns whether the code may embed files.
  bool add_headers_asked_about(const std::set<std::string>& code_files, const Strings& folders,
                               Strings& watched) const {
    std::set<std::string> names;
    bool embeds = false;
    const auto scan = [&](const std::string& code, const std::string& folder) {
      embeds = embeds || may_embed_files(code);
      for (const std::string& name : headers_asked_about(code)) {
        watched.push_back(name.starts_with('/') ? name : folder + "/" + name);
        if (!name.starts_with('/')) names.insert(name);
      }
    };
    for (const auto& [macro, definition] : recipe_.flags.macros) {
      if (definition) scan("#define " + *definition, "0");
    }
    for (const std::string& file : code_files) {
      const std::string path = recipe_.locate(file);
      if (os::is_file(path))
        scan(os::read_file(path, kLargestOutput), file.substr(0, file.rfind('/')));
    }
    for (const std::string& name : names) {
      for (size_t number = 0; number < recipe_.folders.size(); ++number) {
        watched.push_back(fmt::format("{}/{}", number, name));
      }
      for (const std::string& folder : folders)
        watched.push_back(workspace_.input_name(folder + "/" + name));
    }
    return embeds;
  }

  // By compiling once more, since Clang's own assembler cannot list them.
  void add_embedded_files(std::vector<Step> units, bool is_clang, Strings& watched) const {
    const auto rule_of = [](const Step& unit) { return unit.product + ".embedded"; };
    for (Step& unit : units) {
      Strings options{"-Xassembler", "--MD", "-Xassembler", rule_of(unit)};
      if (is_clang && !toolchain_.nvcc_picks_cxx) options.emplace_back("-fno-integrated-as");
      for (const std::string& option : options) {
        unit.command.push_back(toolchain_.nvcc ? "-Xcompiler=" + option : option);
      }
    }
    execute(units);
    for (const Step& unit : units) {
      for (const std::string& file : files_compiled(rule_of(unit), false)) {
        // It also names its own input, which is gone.
        if (os::is_file(recipe_.locate(file))) watched.push_back(file);
      }
    }
  }

  Strings files_compiled(const std::string& rule_file, bool from_nvcc) const {
    Strings files;
    const std::string rule = os::read_file(rule_file, kLargestOutput);
    for (const std::string& seen : parse_make_rule(rule, from_nvcc)) {
      for (const std::string& file : files_meant_by(seen)) {
        files.push_back(workspace_.input_name(file));
      }
    }
    std::erase(files, "");
    return files;
  }

  Strings files_linked(const std::string& trace) const {
    Strings files;
    for (const std::string& line : split_list(trace, "\n")) {
      for (const std::string& file : files_in_link_trace(line)) {
        files.push_back(workspace_.input_name(file));
      }
    }
    std::erase(files, "");
    return files;
  }

  const Recipe& recipe_;
  const Toolchain& toolchain_;
  Workspace workspace_;
  const os::FileTime started_ = std::chrono::system_clock::now();
};

}  // namespace

Compiled compile(const Recipe& recipe, const Toolchain& toolchain,
                 const std::string& workspace_prefix) try {
  return Compilation(recipe, toolchain, workspace_prefix).run();
} catch (const os::UnreadableFile& error) {
  throw BuildError(
      fmt::format("was not built, as an output of {} {}", toolchain.text(), error.what()),
      "Use a compiler that takes GCC's options.");
}

}  // namespace archload::host
