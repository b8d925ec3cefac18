#include "jit/workspace.hpp"

#include <filesystem>

#include "jit/build_error.hpp"
#include "os/environment.hpp"
#include "os/files.hpp"

namespace archload::host {
namespace {

// nvcc resolves links, so the real path must be plain.
std::string plain_prefix(const std::string& wanted) {
  const std::string folder = os::real_path(os::parent_path(wanted));
  if (is_plain(folder)) return os::join_path(folder, os::file_name(wanted));
  return plain_temporary_prefix();
}

std::string define_line(const std::string& definition) {
  const size_t equals = definition.find('=');
  return fmt::format("#define {} {}\n", definition.substr(0, equals),
                     equals == std::string::npos ? "1" : definition.substr(equals + 1));
}

}  // namespace

std::string plain_temporary_prefix() {
  for (const std::string& place : Strings{folder_from_environment("TMPDIR"), "/tmp", "/var/tmp"}) {
    const std::string real = os::real_path(place);
    if (is_plain(real) && os::is_folder(real) && os::can_write(real)) return real + "/archload-";
  }
  throw BuildError(
      "cannot be built, as the cache and every temporary folder are either read-only "
      "or named with characters that nvcc mishandles",
      "Set ARCHLOAD_CACHE or TMPDIR to a plainly named folder.");
}

Workspace::Workspace(const Recipe& recipe, const std::string& prefix)
    : recipe_(recipe), folder_(plain_prefix(prefix)) {
  for (size_t index = 0; index < recipe.folders.size(); ++index) {
    link(std::to_string(index), recipe.folders[index]);
  }
}

void Workspace::link(const std::string& name, const std::string& target) {
  os::make_link(target, file(name));
  links_.emplace_back(file(name) + "/", target + "/");
}

std::string Workspace::plain_program(const std::string& program) {
  if (is_plain(program)) return program;
  const std::string folder = os::parent_path(program);
  const std::string name = "tool" + std::to_string(links_.size());
  link(name, folder);
  return file(name + "/" + os::file_name(program));
}

std::string Workspace::plain_command(const Strings& command) {
  if (command.size() == 1) return plain_program(command[0]);
  std::string script = "#!/bin/sh\nexec";
  for (const std::string& word : command) script += " '" + replace_all(word, "'", R"('\'')") + "'";
  const std::string program = file("host-c++");
  os::write_new_file(program, script + " \"$@\"\n", os::Access::kOwner);
  std::filesystem::permissions(program, std::filesystem::perms::owner_all);
  return program;
}

std::string Workspace::include_line(const std::string& name) const {
  const std::string path = recipe_.locate(name) == name ? name : file(name);
  const bool has_quote = contains(path, '"');
  if (contains(path, '\n') || (has_quote && contains(path, '>'))) {
    throw BuildError("has a file whose name no #include can spell",
                     "Rename " + recipe_.locate(name) + ".");
  }
  return has_quote ? "#include <" + path + ">\n" : "#include \"" + path + "\"\n";
}

std::string Workspace::write_stub(size_t unit) const {
  std::string code;
  for (const auto& [macro, definition] : recipe_.flags.macros) {
    if (definition && !is_plain(*definition)) code += define_line(*definition);
  }
  for (const std::string& name : recipe_.forced_includes) code += include_line(name);
  code += include_line(recipe_.units[unit]);
  os::write_new_file(stub_path(unit), code, os::Access::kOwner);
  return stub_path(unit);
}

std::string Workspace::stub_path(size_t unit) const {
  const bool is_cuda = recipe_.gpu && recipe_.units[unit].ends_with(".cu");
  return file(fmt::format("unit{}.{}", unit, is_cuda ? "cu" : "cpp"));
}

std::string Workspace::input_name(const std::string& seen) const {
  if (!seen.starts_with('/')) return "./" + seen;
  if (!seen.starts_with(file(""))) return os::absolute_path(seen);
  const std::string inside = seen.substr(file("").size());
  if (inside.starts_with("unit")) return "";
  return inside.starts_with("tool") ? with_real_paths(seen) : inside;
}

std::string Workspace::with_real_paths(std::string text) const {
  if (text.find(path()) == std::string::npos) return text;
  for (size_t unit = 0; unit < recipe_.units.size(); ++unit) {
    text = replace_all(text, stub_path(unit), file(recipe_.units[unit]));
  }
  for (const auto& [link, target] : links_) text = replace_all(text, link, target);
  return text;
}

}  // namespace archload::host
