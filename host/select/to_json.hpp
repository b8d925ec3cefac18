// Reports and facts as JSON. The keys are a contract: add to them, never rename them.
#pragma once

#include "base/json.hpp"
#include "binary/library_facts.hpp"
#include "select/report.hpp"

namespace archload::host {

inline Json version_or_null(const std::optional<Version>& version) {
  return version ? Json(version->text()) : Json();
}

Json to_json(const Report& report);
Json to_json(const std::vector<Schema>& ops);
Json to_json(const std::vector<ImageGroup>& images);
Json to_json(const std::string& path, const LibraryFacts& facts);

}  // namespace archload::host
