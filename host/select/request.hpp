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

  // Judge libraries that have no manifest by their images and dependencies alone.
  bool foreign = false;
  Strings provided{};       // globs of the libraries that the process will supply
  bool system_tier = true;  // off to judge a package apart from this machine

  // For a Python module: its files are NAME and one of these, and a normal import would find this.
  Strings python_suffixes{};
  std::string normal_import{};
};

// Touches no file. Throws ARCHLOAD_INVALID_ARGUMENT, naming the option or variable.
Request make_request(const std::string& name, const CallerOptions& options);

// Turns a request into one for libraries without a manifest.
void make_foreign(Request& request, const Strings& provided);

void require_plugin_name(const std::string& name);

// lib/archload of the tree that this code is in.
std::string default_root();
// The top of that tree.
std::string install_prefix();

}  // namespace archload::host
