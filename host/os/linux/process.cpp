#include "os/process.hpp"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include <pthread.h>
#include "os/files.hpp"
#include "os/links.hpp"

// The linker defines this as the ELF header of the module being linked.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" __attribute__((visibility("hidden"))) const ElfW(Ehdr) __ehdr_start;

namespace archload::host::os {
namespace {

std::string find_own_module() {
  Dl_info info{};
  void* map = nullptr;
  if (dladdr1(&__ehdr_start, &info, &map, RTLD_DL_LINKMAP) == 0) return "";
  const char* name = static_cast<const link_map*>(map)->l_name;
  return *name == '\0' ? "" : absolute_path(name);
}

// Found as the module loads: its name can be relative, and the application may change directory.
const std::string* const kOwnModule = new std::string(find_own_module());

// NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as an integer
const char* const kStartedBy = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
const std::string* const kStartedAs =
    new std::string(kStartedBy != nullptr ? absolute_path(kStartedBy) : "");

// The boot and the namespace within which a process number means something; empty if unknown.
std::string number_space() {
  char boot[9] = {};
  if (std::FILE* file = std::fopen("/proc/sys/kernel/random/boot_id", "re")) {
    if (std::fread(boot, 1, sizeof boot - 1, file) == 0) boot[0] = '\0';
    std::fclose(file);
  }
  const std::optional<FileIdentity> space = identify("/proc/self/ns/pid");
  return space && boot[0] != '\0' ? boot + std::to_string(space->inode) + "p" : "";
}

}  // namespace

std::optional<std::string> find_environment(const char* name) {
  const char* value = secure_getenv(name);
  if (value == nullptr) return std::nullopt;
  return value;
}

std::vector<std::string> environment_names() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) names.push_back(split(*entry, "=")[0]);
  return names;
}

std::string environment(const char* name) { return find_environment(name).value_or(""); }

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) == 1; }

std::string executable_path() { return real_path("/proc/self/exe"); }

bool is_built_into_program() { return kOwnModule->empty(); }

std::vector<std::string> own_module_names() {
  if (!kOwnModule->empty()) return link_chain(*kOwnModule);
  // It is the script's name when a script started the program.
  const std::string program = executable_path();
  return real_path(*kStartedAs) == program ? link_chain(*kStartedAs) : Strings{program};
}

std::string process_tag() { return number_space() + std::to_string(getpid()); }

bool has_ended(const std::string& tag) {
  const std::string space = number_space();
  if (space.empty() || !tag.starts_with(space)) return false;
  const int number = parse_number(tag.substr(space.size())).value_or(0);
  return number > 0 && kill(number, 0) != 0 && errno == ESRCH;
}

bool call_around_forks(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  return pthread_atfork(before, in_parent, in_child) == 0;
}

Utf8Program::Utf8Program(int argc, char** argv) : arguments(argv, argv + argc) {}

Utf8Program::~Utf8Program() = default;

uint16_t native_machine() { return __ehdr_start.e_machine; }

std::string system_description() {
  utsname system{};
  uname(&system);
  return std::string(system.sysname) + " " + system.release + " " + system.machine + ", glibc " +
         gnu_get_libc_version();
}

}  // namespace archload::host::os
