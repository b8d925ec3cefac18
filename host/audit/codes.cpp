#include "audit/codes.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace archload::host::audit {
namespace {

const Strings kByImportance{
    // Files that cannot be used at all
    "unsafe-entry", "unreadable", "truncated", "not-a-library", "load-failed", "not-a-plugin",
    "abi-mismatch", "wrong-system", "wrong-cpu", "bad-pack",
    // GPUs that go unserved
    "nothing-compared", "lost-file", "lost-gpu", "lost-kernel", "removed-kernel",
    "requirement-not-met", "missing-pack", "folder-mismatch", "unsearched-folder", "empty-kernels",
    "missing-kernels", "unread-images",
    // Machines on which it does not load
    "missing-library", "python-tag-mismatch", "glibc-above-tag", "libstdcxx-above-tag",
    "wrong-libc", "bundled-system-library", "small-pages-only", "executable-stack",
    "unreachable-library", "library-from-another-wheel", "undeclared-cuda-library",
    "no-platform-tag",
    // The rest
    "schema-mismatch", "soname-clash", "symbol-clash", "relative-rpath", "build-rpath",
    "no-libraries"};

}  // namespace

Strings parse_codes(const Strings& typed) {
  Strings codes;
  for (const std::string& word : split_list(join(typed, ","), ",; ")) {
    codes.push_back(replace_all(lowercase(word), "_", "-"));
    if (contains(kByImportance, codes.back())) continue;
    const std::string meant = closest_spelling(word, kByImportance);
    fail(ARCHLOAD_INVALID_ARGUMENT, "--ignore {} is no problem's code. {}", in_quotes(word),
         meant.empty() ? "They are " + join(kByImportance, ", ") + "."
                       : "Did you mean " + meant + "?");
  }
  return codes;
}

bool is_of_unusable_file(const Problem& problem) {
  return contains(Strings{"unreadable", "truncated", "not-a-library", "load-failed"}, problem.code);
}

void sort_by_importance(std::vector<Problem>& problems) {
  const auto rank = [](const Problem& problem) {
    return std::pair(problem.severity != Severity::kError,
                     std::find(kByImportance.begin(), kByImportance.end(), problem.code));
  };
  std::stable_sort(problems.begin(), problems.end(),
                   [&](const Problem& a, const Problem& b) { return rank(a) < rank(b); });
}

}  // namespace archload::host::audit
