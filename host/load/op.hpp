// An op by name, and the path of a call.
#pragma once

#include <archload/archload.h>
#include <archload/plugin.h>

#include <array>
#include <atomic>
#include <string>

#include "load/device_slots.hpp"

namespace archload::host {

class Plugin;
struct Binding;

class Op {
 public:
  Op(Plugin& plugin, std::string name);
  ~Op();
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;

  // Once the device's variant is loaded, these take no lock and allocate nothing unless they throw.
  void call(const archload_value* args, size_t count, const archload_call_options& options) const;
  uint64_t scratch_bytes(const archload_value* args, size_t count,
                         const archload_call_options& options) const;

 private:
  template <class Action>
  auto with_frame(const archload_value* args, size_t count, const archload_call_options& options,
                  Action action) const;
  void adjust_and_call(const archload_value* args, size_t count,
                       const archload_call_options& options) const;
  const Binding* find_binding(archload_device device) const;
  const Binding& bind(archload_device device) const;

  Plugin& plugin_;
  const std::string name_;
  const std::string full_name_;
  mutable std::array<std::atomic<const Binding*>, kDeviceSlots> bindings_{};
};

}  // namespace archload::host
