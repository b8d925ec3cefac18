#include "split/fillers.hpp"

#include <map>

#include "base/text.hpp"
#include "filler/formats.h"

namespace archload::host::splitting {

std::string filler_for(const std::string& machine, std::string_view stamp) {
  const std::map<std::string, std::string_view> fillers{
#include "fillers.inc"
  };
  const auto found = fillers.find(replace_all(machine, "-", "_"));
  return found == fillers.end() ? "" : replace_all(found->second, ARCHLOAD_BLANK_STAMP, stamp);
}

}  // namespace archload::host::splitting
