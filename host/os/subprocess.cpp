#include "os/subprocess.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>

namespace archload::host::os {
namespace {

constexpr size_t kMostOutput = 1 << 20;

Strings environment_with(const Strings& variables) {
  Strings all = variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view inherited = *entry;
    const std::string_view name = inherited.substr(0, inherited.find('=') + 1);
    const auto sets_it = [&](const std::string& variable) { return variable.starts_with(name); };
    if (std::none_of(variables.begin(), variables.end(), sets_it)) all.emplace_back(inherited);
  }
  return all;
}

std::vector<char*> pointers_to(const Strings& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// Returns an errno value.
int spawn(const Strings& command, const Strings& variables, int output, pid_t& child) {
  const Strings environment = environment_with(variables);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

  // A compiler that inherits an ignored SIGCHLD cannot wait for its own steps.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGCHLD);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const int error = posix_spawn(&child, command[0].c_str(), &actions, &attributes,
                                pointers_to(command).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

std::string read_to_end(int descriptor) {
  std::string text;
  char buffer[4096];
  for (;;) {
    const ssize_t got = read(descriptor, buffer, sizeof buffer);
    if (got == 0 || (got < 0 && errno != EINTR)) return text;
    if (got > 0 && text.size() < kMostOutput) text.append(buffer, static_cast<size_t>(got));
  }
}

Finished not_started(int error) {
  return {false, false, "could not be started: " + std::generic_category().message(error), ""};
}

}  // namespace

Finished run_program(const Strings& command, const Strings& variables) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return not_started(errno);
  pid_t child = 0;
  const int error = spawn(command, variables, ends[1], child);
  close(ends[1]);
  std::string output = error == 0 ? read_to_end(ends[0]) : "";
  close(ends[0]);
  if (error != 0) return not_started(error);

  // An application that reaps every child leaves no status, and the caller finds out from the
  // files that the program should have made.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFSIGNALED(status)) {
    return {false, false, "was killed by signal " + std::to_string(WTERMSIG(status)), output};
  }
  return {status == 0, true, "exited with status " + std::to_string(WEXITSTATUS(status)), output};
}

}  // namespace archload::host::os
