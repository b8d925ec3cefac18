#include "audit/gpu_lists.hpp"

namespace archload::host::audit {
namespace {

bool take_suffix(std::string& text, std::string_view suffix) {
  if (!lowercase(text).ends_with(suffix)) return false;
  text.resize(text.size() - suffix.size());
  return true;
}

}  // namespace

std::vector<ListedGpu> parse_gpu_list(std::string_view text) {
  std::vector<ListedGpu> gpus;
  for (const std::string& piece : split_list(text, ",;")) {
    // "SM 90" is one GPU, and "8.0 9.0" is two.
    for (std::string word : Arch::parse(piece) ? Strings{piece} : split_list(piece, " \t\r\n")) {
      take_suffix(word, "-real");
      const bool with_ptx = take_suffix(word, "+ptx") || take_suffix(word, "-virtual");
      const bool is_gpu = simulated_target(word, "").gpu.has_value();
      gpus.push_back({is_gpu ? Arch::parse(word) : std::nullopt, with_ptx});
    }
  }
  return gpus;
}

}  // namespace archload::host::audit
