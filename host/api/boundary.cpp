#include "api/boundary.hpp"

#include <cxxabi.h>

#include <memory>

#include "os/log.hpp"
#include "os/per_thread.hpp"
#include "os/waiting.hpp"
#include "select/report.hpp"

namespace archload::host {
namespace {

struct LastError {
  std::string storage;
  std::shared_ptr<const Report> report;
};

const os::PerThread<LastError> last_error;
thread_local const char* last_text = "";
thread_local archload_status last_status = ARCHLOAD_OK;

archload_status record(archload_status status, const char* text,
                       std::shared_ptr<const Report> report = nullptr) noexcept {
  last_status = status;
  last_text = "out of memory";
  LastError* const own = last_error.make();
  if (own == nullptr) return status;
  own->report = std::move(report);
  try {
    own->storage = text;
    last_text = own->storage.c_str();
  } catch (const std::bad_alloc&) {
    own->storage.clear();
  }
  return status;
}

}  // namespace

archload_status record_current_exception() {
  try {
    throw;
  } catch (const SelectionError& error) {
    return record(error.status(), error.what(), error.report());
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

const char* archload_last_error() { return last_text; }

archload_status archload_last_status() { return last_status; }

archload_report* archload_last_report() {
  try {
    const LastError* own = last_error.find();
    return own != nullptr && own->report ? make_report_handle(*own->report) : nullptr;
  } catch (const std::exception&) {
    return nullptr;
  }
}

void archload_set_interrupt_check(archload_interrupt_check check, void* context) {
  os::set_interrupt_check(check, context);
}

void archload_set_log_sink(archload_log_sink sink, void* context) { set_log_sink(sink, context); }

void archload_set_log_level(int32_t level) { set_log_level(level); }
