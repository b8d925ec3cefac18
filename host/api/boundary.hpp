// What every function of the C API shares: no exception leaves it.
#pragma once

#include <archload/archload.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "base/error.hpp"
#include "base/text.hpp"
#include "load/sized.hpp"

namespace archload::host {

struct Report;
struct Request;

// Records the exception in flight as this thread's last error.
archload_status record_current_exception();

template <class Body>
archload_status guarded(Body body) {
  try {
    body();
    return ARCHLOAD_OK;
  } catch (...) {
    return record_current_exception();
  }
}

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(ARCHLOAD_INVALID_ARGUMENT, "the argument '{}' is NULL", name);
  return pointer;
}

// A larger size was never set, and is not followed.
constexpr size_t kMostStructBytes = 4096;

// The caller's struct may be older and shorter than ours, or newer and longer.
template <class Struct>
Struct read_sized(const Struct* given, const char* name) {
  Struct whole{};
  if (given == nullptr) return whole;
  if (given->size < sizeof given->size) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "{0}.size is not set. Set it to sizeof({0})", name);
  }
  if (given->size > kMostStructBytes) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "{0}.size is {1}. Set it to sizeof({0})", name, given->size);
  }
  if (sets_unknown_field(*given)) {
    fail(ARCHLOAD_INVALID_ARGUMENT,
         "{} sets a field that archload {} does not know. Upgrade archload, or zero the struct "
         "first",
         name, ARCHLOAD_VERSION_TEXT);
  }
  std::memcpy(&whole, given, std::min<size_t>(given->size, sizeof whole));
  return whole;
}

Strings to_strings(const char* const* list);

// For archload_free.
char* copy_out(const std::string& text);

const Request& request_of(const archload_plugin* handle);

archload_report* make_report_handle(Report report);

}  // namespace archload::host
