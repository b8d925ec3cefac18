// Bounds on what a file can make the readers do. docs/reference/security.md lists them.
#pragma once

#include <cstdint>

namespace archload::host::limits {

constexpr uint64_t kSegments = 1024;
constexpr uint64_t kSections = 65535;
constexpr uint64_t kDynamicEntries = 4096;
constexpr uint64_t kVersionEntries = 4096;
constexpr uint64_t kStringBytes = 64 << 10;
constexpr uint64_t kLinkageTextBytes = 4 << 20;
constexpr uint64_t kSymbols = 4 << 20;
constexpr uint64_t kSymbolTextBytes = 256 << 20;
constexpr uint64_t kRelocations = 16 << 20;
constexpr uint64_t kImages = 1 << 18;
constexpr uint64_t kDeviceLinks = 256;
constexpr uint64_t kFalseStarts = 1024;
constexpr uint64_t kPtxHeadBytes = 1 << 20;
constexpr uint64_t kSectionBytes = 8ULL << 30;
constexpr uint64_t kUnpackedImageBytes = 1 << 30;
constexpr uint64_t kImageExpansion = 1000;
constexpr uint64_t kUnpackedLibraryBytes = 64ULL << 30;
constexpr uint64_t kKernelNameBytes = 1 << 30;
constexpr uint64_t kManifestBytes = 1 << 20;
constexpr uint64_t kDependencies = 1024;

}  // namespace archload::host::limits
