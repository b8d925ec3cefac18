#include "diagnose/symbols.hpp"

#include "binary/library_facts.hpp"
#include "os/loader_errors.hpp"

namespace archload::host {
namespace {

// The same for both of libstdc++'s ABIs.
std::string without_string_abi(const std::string& signature) {
  std::string text = replace_all(signature, " ", "");
  for (const char* mark : {"[abi:cxx11]", "__cxx11::"}) text = replace_all(text, mark, "");
  return replace_all(text, "basic_string<char,std::char_traits<char>,std::allocator<char>>",
                     "string");
}

std::string name_in(const std::string& signature) { return split(signature, "([")[0]; }

}  // namespace

bool defines_symbol(const std::string& library_path, const std::string& symbol) {
  const std::vector<DynamicSymbol> symbols = read_dynamic_symbols(library_path);
  return std::any_of(symbols.begin(), symbols.end(),
                     [&](const DynamicSymbol& own) { return own.defined && own.name == symbol; });
}

std::optional<Namesake> find_namesake(const std::string& library_path, const std::string& symbol) {
  const std::string wanted = os::demangled(symbol);
  if (wanted == symbol) return std::nullopt;
  // It stands in a mangled name as it is, which spares demangling all of a large library.
  const std::string last_word = split(split(name_in(wanted), "<")[0], ": ~").back();
  std::optional<Namesake> namesake;
  for (const DynamicSymbol& own : read_dynamic_symbols(library_path)) {
    if (!own.defined || own.name == symbol || own.name.find(last_word) == std::string::npos)
      continue;
    const std::string signature = os::demangled(own.name);
    if (signature == wanted) continue;  // a constructor has several symbols
    if (without_string_abi(signature) == without_string_abi(wanted)) {
      return Namesake{signature, own.name.find("cxx11") != std::string::npos ? 1 : 0};
    }
    if (!namesake && name_in(signature) == name_in(wanted)) namesake = {signature, std::nullopt};
  }
  return namesake;
}

}  // namespace archload::host
