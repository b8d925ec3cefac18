// The cause behind a refusal by the system loader.
#pragma once

#include <string>

#include "base/verdict.hpp"
#include "dependencies/chain.hpp"
#include "os/loader_errors.hpp"

namespace archload::host {

// `error` is for the chain's first library, or for one that was to be loaded ahead of it. Other
// copies of a library are looked for in `site_packages`, among the usual places.
Judgement explain_refusal(const DependencyChain& chain, const os::LoaderError& error,
                          const Strings& site_packages);

bool is_driver_symbol(const std::string& symbol);

}  // namespace archload::host
