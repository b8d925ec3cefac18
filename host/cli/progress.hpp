// Running work that is long, and that leaves files to be tidied up.
#pragma once

#include <functional>

#include "slim/task.hpp"

namespace archload::host::cli {

// Shows its progress on a terminal. Ctrl-C waits until the staged files are gone.
void run_with_progress(const std::function<void(const host::slim::Monitor&)>& work);

}  // namespace archload::host::cli
