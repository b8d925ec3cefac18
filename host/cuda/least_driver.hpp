// Every rule for how new a driver must be. A driver goes by the newest CUDA that it runs.
#pragma once

#include <optional>
#include <string>

#include "binary/library_facts.hpp"

namespace archload::host {

// The oldest that can read the image.
Version least_driver(const Image& image);

// The oldest that knows the GPU.
Version least_driver_for_gpu(Version gpu);

// The oldest for the CUDA runtime and libraries that a file uses, whatever the GPU. Zero if nothing
// tells. `named_for` is the CUDA in the file's name.
Version least_driver_for_runtime(const LibraryFacts& facts, std::optional<Version> named_for = {});

// The image that keeps older drivers from serving the GPU at all, or as fully as the newest does.
// Null if no driver serves it.
enum class Service { kAny, kFull };
const Image* deciding_image(const DeviceCode& code, Version gpu, Service service);

}  // namespace archload::host
