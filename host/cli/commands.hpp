// The commands and their arguments. Only main.cpp sees the parser, which is slow to compile.
#pragma once

#include <optional>
#include <string>

#include "audit/options.hpp"
#include "check/options.hpp"
#include "select/request.hpp"
#include "slim/options.hpp"
#include "split/options.hpp"

namespace archload::host::cli {

constexpr int kYes = 0;
constexpr int kNo = 1;
constexpr int kBadUsage = 2;

struct PluginArgs {
  std::string name;
  CallerOptions options;
  std::optional<std::string> gpu;
  std::optional<std::string> driver;
  std::optional<int> device;
  std::optional<std::string> processor;
  bool foreign = false;
  Strings provided;
};

struct FindArgs {
  std::string library;
  std::optional<std::string> cuda;
  Strings site_packages;
};

struct VerifyArgs {
  PluginArgs plugin;
  Strings ops;
  bool must_compare = false;
};

struct BuildArgs {
  std::string path;
  Strings gpus;
  std::string output;
  std::optional<std::string> driver;
  Strings site_packages;
};

int explain(const PluginArgs& args, bool json);
int load(const PluginArgs& args, bool json);
int list(const PluginArgs& args, bool json);
int inspect(const std::string& path, bool json);
int check(const CheckOptions& options, bool json);
int audit(const AuditOptions& typed, bool json);
int slim(const SlimOptions& options, bool json);
int split_wheel(const SplitOptions& options, bool json);
int find(const FindArgs& args, bool json);
int doctor(const Strings& site_packages, bool json);
int new_plugin(const std::string& name, bool with_triton, bool json);
int build(const BuildArgs& args, bool json);
int fatbin(const Strings& files, const std::string& output, bool json);
int verify(const VerifyArgs& args, bool json);
int list_cache(bool json);
int clear_cache(bool json);

}  // namespace archload::host::cli
