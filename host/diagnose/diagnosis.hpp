// What is wrong in a chain of dependencies.
#pragma once

#include <optional>

#include "base/verdict.hpp"
#include "dependencies/chain.hpp"

namespace archload::host {

// The first thing that would stop the system loader: a missing or damaged library, or one that is
// too old.
std::optional<Judgement> diagnose(const DependencyChain& chain);

// What the loader must not be given: it crashes on a truncated dependency and on a version of an
// unlisted library, and Wine's on a call to a function that a DLL lacks.
std::optional<Judgement> find_harmful(const DependencyChain& chain);

Judgement describe_unlisted(const std::string& needs_text, const std::string& library);

// A function that a DLL is asked for and lacks, which Windows does not name. Those of the system
// and those in the process are slow to read, so they wait for a refusal.
enum class Providers { kPreloaded, kAll };
std::optional<Judgement> find_missing_import(const DependencyChain& chain, Providers which);

}  // namespace archload::host
