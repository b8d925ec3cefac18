#include "os/linux/subprocess.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <list>
#include <optional>
#include <system_error>
#include <utility>

#include "os/linux/unshared_descriptor.hpp"
#include "os/waiting.hpp"

namespace archload::host::os {
namespace {

constexpr size_t kMostOutput = 1 << 20;
constexpr int kNullDevice = -1;
constexpr pid_t kOurGroup = -1;
constexpr pid_t kNewGroup = 0;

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

// A forked child that kept the writing end would keep the reader waiting for as long as it lives.
struct Pipe {
  Pipe() : Pipe(open_ends()) {}

  UnsharedDescriptor reading;
  UnsharedDescriptor writing;

 private:
  explicit Pipe(std::array<int, 2> ends) : reading(ends[0]), writing(ends[1]) {}

  static std::array<int, 2> open_ends() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category());
    return ends;
  }
};

void redirect(posix_spawn_file_actions_t& actions, int stream, int descriptor) {
  if (descriptor == kNullDevice) {
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  } else {
    posix_spawn_file_actions_adddup2(&actions, descriptor, stream);
  }
}

// Throws std::system_error.
pid_t spawn(const Strings& command, const Strings& environment, int input, int output,
            pid_t group) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  redirect(actions, STDIN_FILENO, input);
  redirect(actions, STDOUT_FILENO, output);
  redirect(actions, STDERR_FILENO, output);

  // A compiler that inherits an ignored SIGCHLD cannot wait for its own steps.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGCHLD);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setpgroup(&attributes, group);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                            (group == kOurGroup ? 0 : POSIX_SPAWN_SETPGROUP));

  pid_t child = 0;
  const int error = posix_spawn(&child, command[0].c_str(), &actions, &attributes,
                                pointers_to(command).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category());
  return child;
}

// An application that reaps every child leaves no status, and the caller finds out from the files
// that the program should have made.
int await_status(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

// A process group that is killed unless it is released. A library can set no signal handler, and
// none would see SIGKILL, so two shells do the watching. The sentinel stays in our group, where
// Ctrl-C reaches it, and passes on a line from us. The leader kills its group if none comes.
class WatchedGroup {
 public:
  WatchedGroup() {
    const Pipe relay;
    sentinel_ = spawn({"/bin/sh", "-c", "read line && echo"}, {}, lifeline_.reading.number(),
                      relay.writing.number(), kOurGroup);
    leader_ = spawn({"/bin/sh", "-c", "read line || kill -s KILL 0"}, {}, relay.reading.number(),
                    kNullDevice, kNewGroup);
    // Under qemu, posix_spawn can return before the child has made its group.
    setpgid(leader_, leader_);
  }
  ~WatchedGroup() {
    if (lifeline_.writing.number() >= 0) end();
  }
  WatchedGroup(const WatchedGroup&) = delete;
  WatchedGroup& operator=(const WatchedGroup&) = delete;

  pid_t id() const { return leader_; }

  // Spares what the programs left running, such as a compiler cache's server. False if a signal
  // came first.
  bool release() { return write(lifeline_.writing.number(), "\n", 1) == 1 && end(); }

 private:
  bool end() {
    lifeline_.writing.close();
    const bool undisturbed = await_status(sentinel_) == 0;
    await_status(leader_);
    return undisturbed;
  }

  Pipe lifeline_;
  pid_t sentinel_ = 0;
  pid_t leader_ = 0;
};

class Running {
 public:
  Running(const Strings& command, const Strings& environment, pid_t group, Finished& result)
      : child_(spawn(command, environment, kNullDevice, output_.writing.number(), group)),
        result_(result) {
    output_.writing.close();
  }
  ~Running() {
    if (child_ == 0) return;
    kill(child_, SIGKILL);
    await_status(child_);
  }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;

  int descriptor() const { return output_.reading.number(); }

  // False at the end of the output.
  bool read_some() {
    char buffer[16384];
    const ssize_t got = read(descriptor(), buffer, sizeof buffer);
    if (got > 0 && result_.output.size() < kMostOutput) {
      result_.output.append(buffer, static_cast<size_t>(got));
    }
    return got > 0 || (got < 0 && errno == EINTR);
  }

  // Returns whether it succeeded.
  bool finish() {
    const int status = await_status(std::exchange(child_, 0));
    result_.exited = !WIFSIGNALED(status);
    result_.ending = result_.exited ? "exited with status " + std::to_string(WEXITSTATUS(status))
                                    : "was killed by signal " + std::to_string(WTERMSIG(status));
    return result_.succeeded = status == 0;
  }

 private:
  Pipe output_;
  pid_t child_;
  Finished& result_;
};

// Waits briefly for output, and removes the programs that end. False if one failed.
bool attend_to(std::list<Running>& running) {
  std::vector<pollfd> outputs;
  for (const Running& program : running) outputs.push_back({program.descriptor(), POLLIN, 0});
  {
    const ForksAllowed waiting;
    poll(outputs.data(), outputs.size(), static_cast<int>(kInterruptCheckInterval.count()));
  }
  bool all_well = true;
  auto output = outputs.begin();
  running.remove_if([&](Running& program) {
    if ((output++)->revents == 0 || program.read_some()) return false;
    all_well &= program.finish();
    return true;
  });
  return all_well;
}

}  // namespace

std::vector<Finished> run_programs(const std::vector<Strings>& commands, const Strings& variables,
                                   size_t most_at_once) {
  const ForkGuard guard;
  const Strings environment = environment_with(variables);
  std::vector<Finished> results(commands.size(), {false, false, "was not started", ""});
  size_t next = 0;
  std::optional<WatchedGroup> group;
  std::list<Running> running;
  for (bool all_well = true; (all_well && next < commands.size()) || !running.empty();) {
    try {
      if (!group) group.emplace();
      for (; all_well && next < commands.size() && running.size() < most_at_once; ++next) {
        running.emplace_back(commands[next], environment, group->id(), results[next]);
      }
    } catch (const std::system_error& error) {
      results[next].ending = "could not be started: " + error.code().message();
      all_well = false;
    }
    if (!running.empty()) all_well &= attend_to(running);
    throw_if_interrupted();
  }
  if (group && !group->release()) {
    for (Finished& result : results) {
      if (!result.succeeded) result = {false, false, "was interrupted", result.output, true};
    }
  }
  return results;
}

Finished run_program(const Strings& command, const Strings& variables) {
  return run_programs({command}, variables, 1)[0];
}

void replace_process(Strings command) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  ::execv(words[0], words.data());
  throw std::system_error(errno, std::generic_category(), "cannot run " + command[0]);
}

}  // namespace archload::host::os
