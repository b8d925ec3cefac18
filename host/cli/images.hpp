// Printing a list of images.
#pragma once

#include "binary/images.hpp"
#include "cli/output.hpp"

namespace archload::host::cli {

inline void print_image_groups(const std::vector<ImageGroup>& groups) {
  for (const ImageGroup& group : groups) {
    print_line("  {:<4}  {:<4}  {:>5} x  {:>9}", image_kind_name(group.kind), group.arch.text(),
               group.count, human_bytes(group.bytes));
  }
}

}  // namespace archload::host::cli
