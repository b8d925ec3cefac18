#include "api/boundary.hpp"

#include <cxxabi.h>

#include <memory>

#include "os/log.hpp"
#include "os/waiting.hpp"
#include "select/report.hpp"

namespace archload::host {
namespace {

struct LastError {
  const char* text = "";
  std::string storage;
  std::shared_ptr<const Report> report;
};

thread_local LastError last_error;

archload_status record(archload_status status, const char* text) noexcept {
  last_error.report = nullptr;
  try {
    last_error.storage = text;
    last_error.text = last_error.storage.c_str();
  } catch (const std::bad_alloc&) {
    last_error.text = "out of memory";
  }
  return status;
}

}  // namespace

archload_status record_current_exception() {
  try {
    throw;
  } catch (const SelectionError& error) {
    record(error.status(), error.what());
    last_error.report = error.report();
    return error.status();
  } catch (const HostError& error) {
    return record(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return record(ARCHLOAD_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return record(ARCHLOAD_INTERNAL_ERROR, error.what());
  } catch (const abi::__forced_unwind&) {
    throw;  // the thread is being ended, and stopping that would abort the process
  } catch (...) {
    return record(ARCHLOAD_INTERNAL_ERROR, "something that is not a std::exception was thrown");
  }
}

Strings to_strings(const char* const* list) {
  Strings strings;
  for (; list != nullptr && *list != nullptr; ++list) strings.emplace_back(*list);
  return strings;
}

char* copy_out(const std::string& text) {
  return static_cast<char*>(std::memcpy(new char[text.size() + 1], text.c_str(), text.size() + 1));
}

}  // namespace archload::host

using namespace archload::host;

const char* archload_version() { return ARCHLOAD_VERSION_TEXT; }

void archload_free(char* text) { delete[] text; }

const char* archload_last_error() { return last_error.text; }

archload_report* archload_last_report() {
  try {
    return last_error.report ? make_report_handle(*last_error.report) : nullptr;
  } catch (const std::exception&) {
    return nullptr;
  }
}

void archload_set_interrupt_check(archload_interrupt_check check, void* context) {
  os::set_interrupt_check(check, context);
}

void archload_set_log_sink(archload_log_sink sink, void* context) { set_log_sink(sink, context); }

void archload_set_log_level(int32_t level) { set_log_level(level); }
