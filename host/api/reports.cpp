// The C API: reports, and facts as JSON.
#include <deque>

#include "api/boundary.hpp"
#include "select/to_json.hpp"

using namespace archload::host;

struct archload_report {
  explicit archload_report(Report from)
      : report(std::move(from)), text(report.text()), json(to_text(to_json(report))) {
    for (const Candidate& candidate : report.candidates) {
      std::vector<const char*>& ops = op_lists.emplace_back();
      for (const std::string& op : candidate.ops) {
        if (candidate.judgement.ok()) ops.push_back(op.c_str());
      }
      ops.push_back(nullptr);
      candidates.push_back({sizeof(archload_candidate), candidate.path.c_str(),
                            candidate.variant.c_str(), tier_name(candidate.tier),
                            verdict_name(candidate.judgement.verdict),
                            candidate.judgement.detail.c_str(), ops.data()});
    }
  }

  const Report report;
  const std::string text;
  const std::string json;
  std::deque<std::vector<const char*>> op_lists;
  std::vector<archload_candidate> candidates;
};

archload_report* archload::host::make_report_handle(Report report) {
  return new archload_report(std::move(report));
}

const char* archload_report_text(const archload_report* report) {
  return report != nullptr ? report->text.c_str() : "";
}

const char* archload_report_json(const archload_report* report) {
  return report != nullptr ? report->json.c_str() : "null";
}

const archload_candidate* archload_report_chosen(const archload_report* report) {
  const Candidate* chosen = report != nullptr ? report->report.chosen() : nullptr;
  if (chosen == nullptr) return nullptr;
  return &report->candidates[static_cast<size_t>(chosen - report->report.candidates.data())];
}

const archload_candidate* archload_report_candidate(const archload_report* report, size_t index) {
  return report != nullptr && index < report->candidates.size() ? &report->candidates[index]
                                                                : nullptr;
}

void archload_report_free(archload_report* report) { delete report; }

archload_status archload_inspect(const char* path, char** json) {
  return guarded([&] {
    const LibraryFacts facts = inspect_library(required(path, "path"));
    required(json, "json");
    *json = copy_out(to_text(to_json(path, facts)));
  });
}
