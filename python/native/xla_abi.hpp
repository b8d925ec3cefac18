// The parts of XLA's FFI that a handler needs. They are the same from API 0.1 to 0.6.
#pragma once

#include <cstddef>
#include <cstdint>

namespace archload::python::xla {

inline constexpr int kOldestMinor = 1;
inline constexpr int kNewestMinor = 6;
inline constexpr int kMetadataExtension = 1;
inline constexpr uint32_t kFitsCommandBuffers = 1;
enum class ErrorCode : int { kInvalidArgument = 3, kResourceExhausted = 8, kInternal = 13 };

struct Error;

struct Extension {
  size_t size;
  int type;
  Extension* next;
};

// What nearly every struct starts with.
struct Head {
  size_t size;
  Extension* extension = nullptr;
};

struct Version {
  Head head;
  int major;
  int minor;
};

struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
};

struct MetadataExtension {
  Extension base;
  Metadata* metadata;
};

struct NewError {
  Head head;
  const char* message;
  ErrorCode code;
};

template <class Answer>
struct Question {
  Head head;
  void* context;
  Answer answer;
};

struct Api {
  Head head;
  Version version;
  const void* internal;
  Error* (*create_error)(NewError*);
  void* unused_before_stream[3];
  Error* (*get_stream)(Question<void*>*);
  void* unused_before_device[12];
  Error* (*get_device)(Question<int32_t>*);
};

struct Buffer {
  Head head;
  int dtype;
  void* data;
};

struct Buffers {
  Head head;
  int64_t count;
  const int* types;
  const Buffer* const* items;
};

struct Scalar {
  int dtype;
  const void* value;
};

struct Attributes {
  Head head;
  int64_t count;
  const int* types;
  const void* names;
  const Scalar* const* items;
};

struct CallFrame {
  Head head;
  const Api* api;  // in JAX 0.6, null when the metadata is asked for
  void* context;
  int stage;
  Buffers operands;
  Buffers results;
  Attributes attributes;
};

}  // namespace archload::python::xla
