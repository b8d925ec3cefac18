#include "audit/gpu_lists.hpp"

#include "cuda/names.hpp"

namespace archload::host::audit {
namespace {

constexpr std::ptrdiff_t kMostWordsInAName = 10;

bool take_suffix(std::string& text, std::string_view suffix) {
  if (!lowercase(text).ends_with(suffix)) return false;
  text.resize(text.size() - suffix.size());
  return true;
}

// Leaves the GPU's name.
ListedGpu take_demands(std::string& text) {
  return {.with_sass = take_suffix(text, "-real"),
          .with_ptx = take_suffix(text, "+ptx") || take_suffix(text, "-virtual")};
}

// "RTX 5090" is one GPU, and "8.0 9.0" is two: the longest run of words that names one is taken.
ListedGpu take_gpu(Strings& words) {
  for (auto count = std::min(std::ssize(words), kMostWordsInAName); count > 0; --count) {
    std::string name = join({words.begin(), words.begin() + count}, " ");
    ListedGpu gpu = take_demands(name);
    gpu.arch = find_gpu(name);
    if (!gpu.arch && lowercase(name) != "cpu") continue;
    words.erase(words.begin(), words.begin() + count);
    return gpu;
  }
  refuse_gpu(join(words, " "));
}

}  // namespace

std::vector<ListedGpu> parse_gpu_list(std::string_view text) {
  std::vector<ListedGpu> gpus;
  for (const std::string& piece : split_list(text, ",;")) {
    for (Strings words = split_list(piece, " \t\r\n"); !words.empty();) {
      gpus.push_back(take_gpu(words));
    }
  }
  return gpus;
}

}  // namespace archload::host::audit
