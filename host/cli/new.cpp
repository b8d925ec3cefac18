#include <span>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "os/files.hpp"
#include "os/system.hpp"
#include "os/writing.hpp"

namespace archload::host::cli {
namespace {

struct TemplateFile {
  std::string_view path;
  std::string_view content;
};

// Each template is a working project of this name, which is replaced in its paths and its text.
constexpr std::string_view kTemplateName = "my_plugin";
// The least archload that it asks for, which is replaced by this one.
constexpr std::string_view kTemplateVersion = "0.2.0";
constexpr TemplateFile kTemplate[] = {
#include "plugin_template.inc"
};
constexpr TemplateFile kTritonTemplate[] = {
#include "triton_template.inc"
};

constexpr std::string_view kTakenNames =
    "archload cupy jax numpy torch triton False None True and as assert async await break class "
    "continue def del elif else except finally for from global if import in is lambda nonlocal not "
    "or pass raise return try while with yield";

// For a command that is printed to be pasted.
std::string shell_word(const std::string& text) {
  if (is_plain(text)) return text;
  const std::string quote = os::by_system("'", "\"");
  return quote + replace_all(text, "'", os::by_system("'\\''", "'")) + quote;
}

Strings write_project(std::span<const TemplateFile> project, const std::string& folder,
                      const std::string& name) {
  Strings files;
  for (const TemplateFile& file : project) {
    files.push_back(replace_all(file.path, kTemplateName, name));
    const std::string path = os::join_path(folder, files.back());
    os::make_folders(os::parent_path(path), os::Access::kByUmask);
    const std::string content = replace_all(file.content, kTemplateVersion, ARCHLOAD_VERSION_TEXT);
    os::write_new_file(path, replace_all(content, kTemplateName, name), os::Access::kByUmask);
  }
  return files;
}

}  // namespace

int new_plugin(const std::string& name, bool with_triton, bool json) {
  if (!is_identifier(name) || name.front() == '_' || name.back() == '_') {
    fail(ARCHLOAD_INVALID_ARGUMENT,
         "{} cannot name a new plugin, as it must also name a Python package of its own. Start "
         "with a letter, end with a letter or digit, and write '_' for '-'. The project is made in "
         "the working directory.",
         in_quotes(name));
  }
  if (contains(split(kTakenNames, " "), name)) {
    fail(ARCHLOAD_INVALID_ARGUMENT,
         "{} means something else in Python, so the plugin's package could not be imported. Choose "
         "another name.",
         in_quotes(name));
  }
  const std::string folder = os::absolute_path(name);
  if (folder.starts_with(R"(\\.\)")) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "{} names a device on Windows. Choose another name.",
         in_quotes(name));
  }
  if (os::identify(folder) && !(os::is_folder(folder) && os::list_folder(folder).empty())) {
    fail(ARCHLOAD_UNUSABLE, "{} exists already, and was left as it is. Choose another name.",
         folder);
  }
  const bool is_new = os::make_folders(folder, os::Access::kByUmask);
  Strings files;
  try {
    files = with_triton ? write_project(kTritonTemplate, folder, name)
                        : write_project(kTemplate, folder, name);
  } catch (const os::WriteError&) {
    if (is_new) os::remove_all(folder);
    throw;
  }
  if (json) {
    print_json({{"path", folder}, {"files", files}});
    return kYes;
  }
  for (const std::string& file : files) print_line("Wrote {}/{}", name, file);
  print_line("");
  if (with_triton) {
    print_line("Build it:  archload build {0}/kernels/{0}.py --gpu sm80,sm90 --output {0}/build",
               name);
    return kYes;
  }
  if (os::by_system(true, false))
    print_line("Run it from source:   archload verify {0} --root {0}", name);
  print_line("Build every variant:  cmake -S {0} -B {0}/build -DCMAKE_PREFIX_PATH={1}", name,
             shell_word(install_prefix()));
  print_line("                      cmake --build {}/build", name);
  return kYes;
}

}  // namespace archload::host::cli
