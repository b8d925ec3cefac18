// What a cubin says of itself.
#pragma once

#include <cstdint>
#include <vector>

#include "binary/bytes.hpp"
#include "binary/images.hpp"

namespace archload::host {

struct CubinFacts {
  Arch arch{};
  Version toolkit{};  // zero if it does not say
  uint64_t size = 0;  // up to the end of its last table
};

bool is_cubin(const Bytes& bytes);

// More may follow the cubin. Throws BadFile.
CubinFacts read_cubin_facts(const Bytes& cubin);

// nvcc --enable-tile stores an `a` cubin in an entry that promises a whole family.
inline bool may_be_more_exact(const Image& image) {
  return image.kind == ImageKind::kSass && image.arch.capability.major >= 10 &&
         image.arch.suffix != 'a';
}

void correct_image(Image& image, const CubinFacts& cubin);

// Corrects the images that may be more exact, and the first one, for its toolkit.
void consult_uncompressed_cubins(const Bytes& file, std::vector<Container>& containers);

}  // namespace archload::host
