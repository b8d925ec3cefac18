// Walking the candidates until one passes.
#pragma once

#include <functional>

#include "select/judge.hpp"
#include "select/report.hpp"

namespace archload::host {

// Judges a candidate that the options allow, and may load it.
using Trial = std::function<Judgement(const Candidate&)>;

// Stops at the first candidate that passes.
Report select(const Request& request, const Target& target, const Trial& trial);

// Lists the candidates that come after the chosen one.
void add_untried(const Request& request, Report& report);

// What would be chosen. Runs and builds nothing.
Report predict(const Demands& demands);

}  // namespace archload::host
