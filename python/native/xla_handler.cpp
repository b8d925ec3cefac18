// The functions that XLA calls to run an op. Their one attribute is the key of an XlaCall.
#include <atomic>
#include <cstdlib>

#include "xla_abi.hpp"
#include "xla_call.hpp"

namespace archload::python {
namespace {

// Never freed, as a compiled function can outlive everything that made it.
struct Entry {
  int64_t key;
  XlaCall call;
  Entry* next;
};

// Chains by key, which only grow at their start and under the GIL, so that a call needs no lock.
constexpr size_t kChains = 4096;
std::atomic<Entry*> chains[kChains];

std::atomic<Entry*>& chain_of(int64_t key) { return chains[static_cast<uint64_t>(key) % kChains]; }

XlaCall* find_call(int64_t key) {
  Entry* entry = chain_of(key).load(std::memory_order_acquire);
  while (entry != nullptr && entry->key != key) entry = entry->next;
  return entry != nullptr ? &entry->call : nullptr;
}

XlaCall& call_of(int64_t key) {
  if (XlaCall* call = find_call(key)) return *call;
  throw Error(ARCHLOAD_INVALID_ARGUMENT,
              "archload: this call was traced by another process. Trace it in this one too");
}

struct HeapScratch {
  static void* allocate(void* context, Device, uint64_t bytes) {
    auto& memory = static_cast<HeapScratch*>(context)->memory;
    memory.reset(std::malloc(bytes));
    return memory.get();
  }

  std::unique_ptr<void, decltype(&std::free)> memory{nullptr, std::free};
};

template <class Answer>
xla::Error* ask(xla::Error* (*function)(xla::Question<Answer>*), void* context, Answer& answer) {
  xla::Question<Answer> question{{sizeof question}, context, {}};
  xla::Error* error = function(&question);
  answer = question.answer;
  return error;
}

// The attributes come in the order of their names: key, scratch_bytes. Scratch is the last result.
xla::Error* execute(const xla::CallFrame& frame, bool on_gpu) {
  const auto attribute = [&](int index) {
    return *static_cast<const int64_t*>(frame.attributes.items[index]->value);
  };
  std::vector<void*> addresses;
  addresses.reserve(static_cast<size_t>(frame.operands.count + frame.results.count));
  for (const xla::Buffers* buffers : {&frame.operands, &frame.results}) {
    for (int64_t at = 0; at < buffers->count; ++at) addresses.push_back(buffers->items[at]->data);
  }
  archload_call_options options{};
  options.scratch_bytes = static_cast<uint64_t>(attribute(1));
  options.scratch = options.scratch_bytes != 0 ? addresses.back() : nullptr;
  HeapScratch heap;
  if (on_gpu) {
    options.device = cuda();
    if (xla::Error* error = ask(frame.api->get_stream, frame.context, options.stream)) return error;
    if (xla::Error* error = ask(frame.api->get_device, frame.context, options.device.index))
      return error;
  } else {
    options.device = cpu();
    options.allocate_scratch = HeapScratch::allocate;
    options.allocate_context = &heap;
  }
  call_of(attribute(0)).run(addresses, options);
  return nullptr;
}

xla::Error* make_error(const xla::Api& api, archload_status status, const char* message) {
  xla::NewError error{{sizeof error}, message, xla::ErrorCode::kInternal};
  if (status == ARCHLOAD_INVALID_ARGUMENT) error.code = xla::ErrorCode::kInvalidArgument;
  if (status == ARCHLOAD_OUT_OF_MEMORY) error.code = xla::ErrorCode::kResourceExhausted;
  return api.create_error(&error);
}

template <bool kOnGpu, uint32_t kTraits>
xla::Error* handle(xla::CallFrame* frame) noexcept try {
  xla::Extension* extension = frame->head.extension;
  if (extension == nullptr || extension->type != xla::kMetadataExtension)
    return execute(*frame, kOnGpu);
  // XLA refuses a version that is newer than its own, and in time one that is too old.
  const int minor = frame->api != nullptr ? std::min(frame->api->version.minor, xla::kNewestMinor)
                                          : xla::kOldestMinor;
  xla::Metadata& metadata = *reinterpret_cast<xla::MetadataExtension*>(extension)->metadata;
  metadata.version = {{sizeof(xla::Version)}, 0, minor};
  metadata.traits = kTraits;
  return nullptr;
} catch (const Error& error) {
  return make_error(*frame->api, error.code(), error.what());
} catch (const std::exception& error) {
  return make_error(*frame->api, ARCHLOAD_INTERNAL_ERROR, error.what());
}

}  // namespace

void bind_xla(nb::module_& module) {
  module.def("xla_handler", [](bool on_gpu, bool fits_command_buffers) {
    auto* handler = !on_gpu                ? handle<false, 0>
                    : fits_command_buffers ? handle<true, xla::kFitsCommandBuffers>
                                           : handle<true, 0>;
    return checked(PyCapsule_New(reinterpret_cast<void*>(handler), nullptr, nullptr));
  });
  module.def("xla_prepare", [](int64_t key, const Plugin& plugin, nb::handle name,
                               const nb::tuple& values, nb::handle keywords, nb::handle tensors) {
    if (find_call(key) != nullptr) return;
    auto* entry = new Entry{key, XlaCall(plugin, name, values, keywords, tensors), nullptr};
    entry->next = chain_of(key);
    chain_of(key) = entry;
  });
  module.def("xla_scratch_bytes", [](int64_t key, int gpu) {
    return without_gil([&] { return call_of(key).scratch_bytes(cuda(gpu)); });
  });
  module.def("xla_take_answer", [](int64_t key) { return call_of(key).take_answer(); });
}

}  // namespace archload::python
