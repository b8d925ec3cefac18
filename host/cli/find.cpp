#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cuda/libraries.hpp"
#include "cuda/names.hpp"
#include "os/files.hpp"

namespace archload::host::cli {

int find(const FindArgs& args, bool json) {
  LibraryQuery query{args.library, args.cuda ? parse_cuda_version(*args.cuda).major : 0};
  for (const std::string& folder : args.site_packages) {
    query.site_packages.push_back(os::absolute_path(folder));
  }
  const LibrarySearch search = find_cuda_library(query);
  const Found found = search.found.value_or(Found{});
  if (json) {
    print_json({{"path", string_or_null(found.path)},
                {"found_via", string_or_null(found.via)},
                {"error", string_or_null(search.problem)}});
  } else if (search.found) {
    print_line("{} (found via {})", found.path, found.via);
  } else {
    print_line("{}", search.problem);
  }
  return search.found ? kYes : kNo;
}

}  // namespace archload::host::cli
