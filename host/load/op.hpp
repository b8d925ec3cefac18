// An op by name, which finds the variant for each call's device.
#pragma once

#include <archload/archload.h>
#include <archload/plugin.h>

#include <array>
#include <atomic>
#include <string>

#include "load/device_slots.hpp"

namespace archload::host {

class Plugin;
class Binding;
struct Returning;

class Op {
 public:
  Op(Plugin& plugin, std::string name);
  ~Op();
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;

  // Once the device's variant is loaded, these take no lock and allocate nothing unless they throw.
  void call(const archload_value* args, size_t count, const archload_call_options& options) const;
  void call(const archload_value* args, size_t count, const archload_call_options& options,
            const Returning& returning) const;
  uint64_t scratch_bytes(const archload_value* args, size_t count,
                         const archload_call_options& options) const;

 private:
  bool try_usual_call(const archload_value* args, size_t count,
                      const archload_call_options& options) const;
  archload_device device_of(const archload_value* args, size_t count, archload_device named) const;
  const Binding& binding_for(const archload_value* args, size_t count, archload_device named) const;
  const Binding* find_binding(archload_device device) const;
  const Binding& bind(archload_device device) const;

  Plugin& plugin_;
  const std::string name_;
  const std::string full_name_;
  mutable std::array<std::atomic<const Binding*>, kDeviceSlots> bindings_{};
};

}  // namespace archload::host
