// What a caller asks for: its options merged with the environment.
#pragma once

#include <optional>
#include <string>

#include "base/text.hpp"

namespace archload::host {

struct SourceList {
  Strings files{};
  Strings include_dirs{};
  Strings flags{};
  Strings libraries{};
};

// As the caller gives them. What is unset comes from the environment.
struct CallerOptions {
  Strings roots{};
  bool precise = false;
  std::optional<bool> strict{};
  std::optional<bool> jit{};
  std::string variant{};
  Strings required_ops{};
  Strings site_packages{};
  SourceList sources{};
};

struct Request {
  std::string name{};
  Strings override_roots{};  // ARCHLOAD_PATH
  Strings roots{};           // empty: the default root
  bool precise = false;
  bool strict = false;
  bool jit = true;
  bool disabled = false;
  std::string variant{};  // forced on GPUs
  Strings required_ops{};
  Strings site_packages{};
  SourceList sources{};  // when it has files, nothing is searched for
  Strings notes{};       // settings that have no effect, though they were surely meant to
};

// Touches no file. Throws ARCHLOAD_INVALID_ARGUMENT, naming the option or variable.
Request make_request(const std::string& name, const CallerOptions& options);

bool is_plugin_name(std::string name);
void require_plugin_name(const std::string& name);

// lib/archload of the tree that this code is in.
std::string default_root();
// The top of that tree.
std::string install_prefix();

}  // namespace archload::host
