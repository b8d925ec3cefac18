// An opened plugin: the variants for each device, chosen on first use and then remembered.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cuda/devices.hpp"
#include "load/op.hpp"
#include "load/plugin_loader.hpp"
#include "os/waiting.hpp"

namespace archload::host {

// What one device has.
struct Loaded {
  std::shared_ptr<const Report> report;
  std::vector<LoadedVariant> variants{};  // one for each candidate that the report has in use
  bool failure_may_pass = false;

  std::vector<Schema> ops() const;
};

class Plugin {
 public:
  explicit Plugin(Request request) : request_(std::move(request)) {}

  const Request& request() const { return request_; }

  // ARCHLOAD_DEVICE_ANY is GPU 0 if there is one, else the CPU. Throws SelectionError.
  const Loaded& load(archload_device device);

  // Loads what such a GPU would get. There is no device to initialise, and nothing is remembered.
  Loaded load_simulated(const Target& target);

  // What happened or, before a load, what would. It has only the candidates that were judged.
  Report outcome(archload_device device, Ask ask);
  // The same, with the others.
  Report report(archload_device device, Ask ask);

  Report with_untried(Report report) const;

  Report explain(const Target& target) const;

  // The ops of every compiled variant, from their manifests. Loads only for ops that source alone
  // has.
  std::vector<Schema> declared_ops();

  // A digest of every variant, compiled or not, and of the options that choose among them.
  std::string fingerprint();

  const Op& op(const std::string& name);

 private:
  std::unique_ptr<Loaded> select_and_load(std::optional<archload_device> device,
                                          const Target& target);
  // Gives `visit` each compiled variant, whichever device it is for.
  template <class Visit>
  void for_each_compiled(Visit visit) const;
  // The default device's load, if that builds source.
  const Loaded* load_if_from_source();
  // The first GPU, or the CPU for a plugin that serves only that, with what it would get.
  std::pair<archload_device, Report> device_to_build_for();
  std::vector<Schema> schemas_in_use() const;
  Report no_such_device(const HostError& error) const;
  void warn_once(const Report& report);

  const Request request_;
  const PluginHost host_{request_.site_packages};
  std::array<std::atomic<const Loaded*>, kDeviceSlots> slots_{};

  os::Task loading_;
  os::Mutex mutex_;  // guards what follows
  std::vector<std::unique_ptr<Loaded>> owned_;
  Strings warnings_given_;
  std::map<std::string, Op> ops_;
};

}  // namespace archload::host
