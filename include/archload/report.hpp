// Reports and errors of the C++ API.
#pragma once

#include <archload/archload.h>

#include <memory>
#include <optional>
#include <ostream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace archload {

// A file that might serve a device, and the verdict on it.
struct Candidate {
  std::string path;
  std::string variant;  // its folder, such as "sm90"; empty outside a variant folder
  std::string tier;
  std::string verdict;
  std::string detail;
  // The ops whose calls reach it. A later candidate with the same op gets those that it declines.
  std::vector<std::string> ops{};
};

// Every candidate in search order, each with its verdict, and the one chosen.
class Report {
 public:
  // Takes ownership.
  explicit Report(archload_report* handle) : handle_(handle, archload_report_free) {}

  // The text to show to a user.
  std::string text() const { return archload_report_text(handle_.get()); }
  // What `archload explain --json` prints.
  std::string json() const { return archload_report_json(handle_.get()); }

  // The candidate that won, if any did.
  std::optional<Candidate> chosen() const {
    const archload_candidate* raw = archload_report_chosen(handle_.get());
    if (raw == nullptr) return std::nullopt;
    return copy(*raw);
  }

  // In the order of the search.
  std::vector<Candidate> candidates() const {
    std::vector<Candidate> all;
    while (const archload_candidate* raw = archload_report_candidate(handle_.get(), all.size())) {
      all.push_back(copy(*raw));
    }
    return all;
  }

  friend std::ostream& operator<<(std::ostream& out, const Report& report) {
    return out << report.text();
  }

 private:
  static Candidate copy(const archload_candidate& raw) {
    Candidate candidate{raw.path, raw.variant, raw.tier, raw.verdict, raw.detail};
    for (const char* const* op = raw.ops; *op != nullptr; ++op) candidate.ops.emplace_back(*op);
    return candidate;
  }

  std::shared_ptr<archload_report> handle_;
};

// The first line of what() is the cause and its remedy.
class Error : public std::runtime_error {
 public:
  Error(archload_status code, const std::string& message, std::optional<Report> report = {})
      : std::runtime_error(message), code_(code), report_(std::move(report)) {}

  // This thread's last failure, after a function returned `code`.
  static Error last(archload_status code) {
    archload_report* report = archload_last_report();
    if (report == nullptr) return {code, archload_last_error()};
    return {code, archload_last_error(), Report(report)};
  }

  // The status that the C API returned.
  archload_status code() const { return code_; }

  // Present when selecting or loading failed.
  const std::optional<Report>& report() const { return report_; }

 private:
  archload_status code_;
  std::optional<Report> report_;
};

// Turns a status of the C API into an Error.
inline void throw_if_failed(archload_status status) {
  if (status != ARCHLOAD_OK) throw Error::last(status);
}

}  // namespace archload
