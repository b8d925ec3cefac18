// An audit for people to read.
#pragma once

#include "audit/audit.hpp"

namespace archload::host::cli {

void print_audit(const audit::Audit& audit);

}  // namespace archload::host::cli
