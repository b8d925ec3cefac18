// Bounds on what a wheel or a folder can make an audit do. docs/reference/security.md lists them.
#pragma once

#include <cstdint>

namespace archload::host::audit::limits {

constexpr uint64_t kEntries = 1'000'000;
constexpr uint64_t kLibraries = 10'000;
constexpr uint64_t kFolderDepth = 100;
constexpr uint64_t kLibraryBytes = 4'000'000'000;
constexpr uint64_t kUnpackedBytes = 16'000'000'000;
constexpr uint64_t kMetadataBytes = 16'000'000;
constexpr uint64_t kRecordBytes = 256'000'000;
constexpr uint64_t kBaselineBytes = 1'000'000'000;
constexpr int kBaselineDepth = 20;
constexpr uint64_t kConfigBytes = 256'000;
constexpr int kConfigDepth = 100;
constexpr int kConfigDots = 1000;  // in one line
// Libraries shrink about 3 times in a zip. Its runs of zeros do not count.
constexpr uint64_t kExpansion = 200;
constexpr uint64_t kBytesFreeToExpand = 64'000'000;

}  // namespace archload::host::audit::limits
