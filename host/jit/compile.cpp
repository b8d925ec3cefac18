#include "jit/compile.hpp"

#include <atomic>
#include <future>
#include <thread>

#include "base/log.hpp"
#include "jit/build_error.hpp"
#include "jit/command_lines.hpp"
#include "jit/digest.hpp"
#include "os/files.hpp"
#include "os/subprocess.hpp"

namespace archload::host {
namespace {

constexpr uint64_t kLargestOutput = uint64_t{4} << 30;
constexpr size_t kMostLinesKept = 200;
// Several ranks may be building, and each nvcc can take gigabytes.
constexpr unsigned kMostCompilersAtOnce = 8;
// Below this, nvcc's steps fail without saying why.
constexpr uint64_t kLeastFreeBytes = 4 << 20;

// The value of a setting that `nvcc -v` printed.
std::string nvcc_setting(const std::string& output, const std::string& name) {
  const std::string mark = "#$ " + name + "=";
  const size_t at = output.rfind(mark);
  return at == std::string::npos ? "" : split(output.substr(at + mark.size()), "\n")[0];
}

std::string first_error(const Strings& lines) {
  for (const std::string& line : lines) {
    for (const char* mark : {"error", "fatal", "cannot find", "undefined", "multiple definition"}) {
      const size_t at = line.find(std::string(" ") + mark);
      if (at != std::string::npos && line.find("warning") > at) return line.substr(0, 400);
    }
  }
  return lines.empty() ? "" : lines[0].substr(0, 400);
}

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

class Compilation {
 public:
  Compilation(const Recipe& recipe, const Toolchain& toolchain, const std::string& prefix)
      : recipe_(recipe), toolchain_(toolchain), workspace_(recipe, prefix) {}

  Compiled run() {
    const os::FileTime started = std::chrono::system_clock::now();
    const std::vector<Step> units = unit_steps();
    const std::vector<os::Finished> results = run_together(units);
    for (size_t unit = 0; unit < units.size(); ++unit) check(units[unit], results[unit]);
    const std::string& nvcc_report = results[0].output;

    const Step link = link_step(units, nvcc_report);
    check(link, execute(link));

    Compiled compiled{os::read_file(link.product, kLargestOutput),
                      record_inputs(recipe_, files_read(units), started)};
    // The nvcc behind a wrapper script.
    if (const std::string folder = nvcc_setting(nvcc_report, "_HERE_"); !folder.empty()) {
      const std::string nvcc = workspace_.input_name(folder + "/nvcc");
      compiled.inputs.push_back({digest_of_program(nvcc), nvcc, true});
    }
    return compiled;
  }

 private:
  struct Step {
    Strings command;
    std::string product;
    const char* verb;
  };

  std::vector<Step> unit_steps() {
    Strings start = toolchain_.cxx.command;
    if (toolchain_.nvcc) {
      start = {workspace_.plain_program(toolchain_.nvcc->found.path), "-ccbin",
               workspace_.plain_program(toolchain_.cxx.command[0])};
    }
    for (const std::string& word : compile_arguments(recipe_, workspace_)) start.push_back(word);
    std::vector<Step> steps;
    for (size_t unit = 0; unit < recipe_.units.size(); ++unit) {
      const std::string stub = workspace_.write_stub(unit);
      Step step{start, stub + ".o", "compile"};
      step.command.insert(step.command.end(),
                          {"-MD", "-MF", step.product + ".d", "-c", stub, "-o", step.product});
      steps.push_back(std::move(step));
    }
    return steps;
  }

  Step link_step(const std::vector<Step>& units, const std::string& nvcc_report) const {
    Step step{toolchain_.cxx.command, workspace_.file("linked"), "link"};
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

  // Stops starting steps after a failure, which is then the first in the results.
  std::vector<os::Finished> run_together(const std::vector<Step>& steps) const {
    std::vector<os::Finished> results(steps.size());
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t index = next++; index < steps.size(); index = next++) {
        results[index] = execute(steps[index]);
        if (!results[index].succeeded) next = steps.size();
      }
    };
    const size_t count = std::min<size_t>(
        steps.size(), std::min(std::thread::hardware_concurrency(), kMostCompilersAtOnce));
    std::vector<std::future<void>> others;
    while (others.size() + 1 < count) others.push_back(std::async(std::launch::async, work));
    work();
    for (std::future<void>& other : others) other.get();
    return results;
  }

  // In the C locale, as a full disk is known by its message.
  os::Finished execute(const Step& step) const {
    return os::run_program(step.command, {"TMPDIR=" + workspace_.path(), "LC_ALL=C"});
  }

  // Without nvcc's account of its steps, or any mention of the stub.
  Strings author_lines(const std::string& output) const {
    Strings lines = split(trim(output), "\n");
    std::erase_if(lines, [&](const std::string& line) {
      return line.empty() || line.starts_with("#$ ") || line.starts_with("# --error") ||
             line.find("from " + workspace_.file("unit")) != std::string::npos;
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

  const char* remedy_for(const std::string& error) const {
    const auto mentions = [&](const char* word) { return error.find(word) != std::string::npos; };
    if (mentions("unsupported GNU version") || mentions("unsupported clang version")) {
      return "Name a C++ compiler that this nvcc supports in CUDAHOSTCXX.";
    }
    if (!toolchain_.nvcc &&
        (mentions(": cuda") || mentions("__global__") || mentions("__device__"))) {
      return "For the CPU it is compiled as C++: put CUDA code under #ifdef ARCHLOAD_WITH_CUDA.";
    }
    return "Mend that; the compiler's words follow.";
  }

  void check(const Step& step, const os::Finished& result) const {
    Strings lines = author_lines(result.output);
    log_debug("ran {}{}{}", join(step.command, " "), lines.empty() ? "" : "\n", join(lines, "\n"));
    if (result.succeeded && os::is_file(step.product)) return;
    if (ran_out_of_space(result.output)) {
      throw os::WriteError(static_cast<int>(std::errc::no_space_on_device),
                           "write in " + os::parent_path(workspace_.path()));
    }
    const std::string error = first_error(lines);
    if (lines.size() > kMostLinesKept) {
      lines.resize(kMostLinesKept);
      lines.emplace_back("(ARCHLOAD_LOG=debug shows the rest)");
    }
    if (result.exited && !error.empty()) {
      throw CompileError(
          fmt::format("does not {} with {}: {}", step.verb, toolchain_.text(), error),
          remedy_for(error), join(lines, "\n"));
    }
    throw BuildError(
        fmt::format("was not built, as {} {}", workspace_.with_real_paths(step.command[0]),
                    result.succeeded ? "made no output" : result.ending),
        "Check that the compiler works, and that it has enough memory.", join(lines, "\n"));
  }

  Strings files_read(const std::vector<Step>& units) const {
    Strings files = linked_archives(recipe_);
    for (const Step& unit : units) {
      const std::string rule = os::read_file(unit.product + ".d", kLargestOutput);
      for (const std::string& seen : parse_make_rule(rule, toolchain_.nvcc.has_value())) {
        for (const std::string& file : files_meant_by(seen))
          files.push_back(workspace_.input_name(file));
      }
    }
    std::erase(files, "");
    return files;
  }

  const Recipe& recipe_;
  const Toolchain& toolchain_;
  Workspace workspace_;
};

}  // namespace

std::string Toolchain::text() const {
  return nvcc ? "nvcc " + nvcc->version.text() : os::file_name(cxx.text());
}

Compiled compile(const Recipe& recipe, const Toolchain& toolchain,
                 const std::string& workspace_prefix) try {
  return Compilation(recipe, toolchain, workspace_prefix).run();
} catch (const os::UnreadableFile& error) {
  throw BuildError(
      fmt::format("was not built, as an output of {} {}", toolchain.text(), error.what()),
      "Use a compiler that takes GCC's options.");
}

}  // namespace archload::host
