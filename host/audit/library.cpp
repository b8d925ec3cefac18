#include "audit/library.hpp"

#include "binary/object_file.hpp"
#include "cuda/catalog.hpp"
#include "images/further_containers.hpp"
#include "os/files.hpp"

namespace archload::host::audit {
namespace {

Library library_at(const std::string& path, const std::string& shown) {
  const std::string folder = folded(os::file_name(os::parent_path(shown)), format_by_name(path));
  const std::optional<os::FileIdentity> identity = os::identify(path);
  return {.path = path,
          .shown = shown,
          .variant = is_variant_folder(folder) ? folder : "",
          .bytes = identity ? static_cast<uint64_t>(identity->size) : 0};
}

// Development packages name such a text file libNAME.so, for the linker alone.
bool is_linker_script(const std::string& path) {
  try {
    const std::string text = os::read_file(path, 4096);
    return text.starts_with("INPUT") || text.starts_with("GROUP") || text.starts_with("/* GNU ld");
  } catch (const os::UnreadableFile&) {
    return false;
  }
}

// A regular file that cannot be opened may be anything.
bool may_be_binary(const std::string& path) {
  try {
    const FileBytes file(path);
    return starts_like_binary(file.read_text(0, std::min<uint64_t>(file.size(), kStartBytes)));
  } catch (const os::UnreadableFile&) {
    return os::is_file(path);
  }
}

}  // namespace

bool Library::is_nvidias() const {
  return kind == FileKind::kLibrary && is_cuda_library(original_soname(os::file_name(path)));
}

bool Library::has_device_code() const {
  return std::ranges::any_of(code().containers, &Container::counts) ||
         (code().has_section && !code().complete);
}

Library Library::read(const std::string& path, const std::string& shown) {
  Library library = library_at(path, shown);
  library.facts = read_any_library(path);
  add_further_containers(library);
  return library;
}

Library Library::examine(const std::string& path, const std::string& shown,
                         const std::vector<Version>& gpus) {
  Library library = library_at(path, shown);
  Contents contents = read_contents(path, gpus);
  library.packs = read_with_packs(path, gpus, contents);
  library.kind = contents.kind;
  library.facts = std::move(contents.facts);
  library.embedded = std::move(contents.embedded);
  library.whole_code = std::move(contents.code);
  if (library.kind != FileKind::kLibrary) library.variant.clear();
  return library;
}

std::optional<Library> examine_if_relevant(const std::string& path, const std::string& shown,
                                           const std::vector<Version>& gpus) {
  const std::string name = os::file_name(path);
  const Chance chance = chance_of_device_code(name);
  if (chance == Chance::kNone || (chance == Chance::kByItsStart && !may_be_binary(path))) {
    return std::nullopt;
  }
  Library library = Library::examine(path, shown, gpus);
  const bool is_no_binary = library.facts.flaw == Flaw::kOtherFormat;
  if (format_by_name(name) != Format::kOther) {
    if (is_no_binary && is_linker_script(path)) return std::nullopt;
    return library;
  }
  const bool is_something_else = is_no_binary && library.kind == FileKind::kLibrary;
  if (library.has_device_code() || (library.facts.defect && !is_something_else)) return library;
  return std::nullopt;
}

void add_further_containers(Library& library) {
  if (library.kind != FileKind::kLibrary || library.packs || library.facts.defect ||
      !library.facts.code.complete) {
    return;
  }
  library.further_containers = read_further_containers(*open_object_file(FileBytes(library.path)));
}

}  // namespace archload::host::audit
