// An audit as JSON. The keys are a contract: add to them, never rename them.
#pragma once

#include "audit/audit.hpp"
#include "base/json.hpp"

namespace archload::host::audit {

// What `inspect` says of a file.
Json contents_json(const Library& library);

// All but the problems, and what slimming would save.
Json audit_json(const Audit& audit);

}  // namespace archload::host::audit
