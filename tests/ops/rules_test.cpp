// The rules that hold for every op.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "cases.hpp"
#include "gpu.hpp"

namespace ops_test {
namespace {

class EveryOp : public BackendTest {
 protected:
  template <class Arrange>
  static void check_all(std::initializer_list<int64_t> widths, int64_t rows, Arrange arrange) {
    for (const std::string& op : all_ops()) {
      for (const DType dtype : kDtypes) {
        for (const int64_t width : widths) {
          Instance instance = make(op, dtype, {rows}, width);
          arrange(instance);
          expect_runs_right(backend(), instance);
        }
      }
    }
  }

  static void check_all(std::initializer_list<int64_t> widths, int64_t rows) {
    check_all(widths, rows, [](Instance&) {});
  }
};

bool same_bits(const Instance& a, const Instance& b) {
  return std::ranges::equal(a.args, b.args, [](const Arg& x, const Arg& y) {
    return x.results.empty() ||
           std::memcmp(x.results.data(), y.results.data(), x.results.size() * sizeof(double)) == 0;
  });
}

TEST_P(EveryOp, IsInThisSuite) {
  std::vector<std::string> names;
  for (const auto& op : backend().plugin().ops(backend().device())) names.push_back(op.name);
  EXPECT_TRUE(std::ranges::is_permutation(names, all_ops())) << testing::PrintToString(names);
}

TEST_P(EveryOp, NarrowWidths) {
  check_all({1, 2, 3, 7, 8, 12, 16, 33, 64, 72, 127, 128, 200, 250, 264}, 11);
}

TEST_P(EveryOp, ModelWidths) { check_all({512, 576, 1152, 2560, 3420, 4096, 4097, 7168}, 3); }

// Around the most that a block's registers hold.
TEST_P(EveryOp, VeryWideRows) { check_all({16384, 18433, 32768, 40001}, 2); }

// Enough that the launch rules for large problems apply, and the last block is not full.
TEST_P(EveryOp, ManyRows) {
  for (const std::string& op : all_ops()) {
    for (const auto& [rows, width] : {std::pair{4099, 72}, {9001, 13}, {301, 1032}}) {
      expect_runs_right(backend(), make(op, kBFloat16, {rows}, width));
    }
  }
}

TEST_P(EveryOp, PaddedRows) {
  for (const int64_t gap : {1, 4, 16}) {
    check_all({40, 1000}, 5, [&](Instance& instance) {
      instance.guard_bytes = 64;
      for (Arg& arg : instance.args) pad(arg, gap);
    });
  }
}

TEST_P(EveryOp, AllTensorsMisaligned) {
  for (const int64_t offset : {1, 2, 4}) {
    check_all({40, 1001}, 5, [&](Instance& instance) {
      instance.guard_bytes = 64;
      for (Arg& arg : instance.args) arg.offset = offset;
    });
  }
}

// Each pointer and each stride must have its say in the width of the accesses.
TEST_P(EveryOp, OneTensorMisalignedOrPadded) {
  for (const std::string& op : all_ops()) {
    for (const DType dtype : {kBFloat16, kFloat32}) {
      const Instance dense = make(op, dtype, {3}, 320);
      for (const Arg& arg : dense.args) {
        if (!arg.is_tensor) continue;
        Instance misaligned = dense;
        misaligned[arg.name].offset = 1;
        expect_runs_right(backend(), misaligned);
        Instance padded = dense;
        pad(padded[arg.name], 2);
        expect_runs_right(backend(), padded);
      }
    }
  }
}

TEST_P(EveryOp, RowsInReverseOrder) {
  check_all({48, 129}, 4, [](Instance& instance) {
    for (Arg& arg : instance.args) {
      if (!arg.has_rows) continue;
      arg.offset = (arg.shape[0] - 1) * arg.strides[0];
      arg.strides[0] *= -1;
    }
  });
}

TEST_P(EveryOp, TwoLevelsOfRows) {
  for (const char* op :
       {"rmsnorm", "gemma_fused_add_rmsnorm", "silu_and_mul", "merge_state_v2", "rotary_embedding",
        "per_token_group_quant", "fused_add_rmsnorm_group_quant"}) {
    for (const int64_t gap : {0, 3, 8}) {
      Instance instance = make(op, kBFloat16, {5, 3}, 128);
      for (Arg& arg : instance.args) pad(arg, gap);
      expect_runs_right(backend(), instance);
    }
  }
}

TEST_P(EveryOp, ConstantWeights) {
  check_all({128, 1001}, 5, [](Instance& instance) {
    if (instance.has("constant_weights")) instance.set("constant_weights", true);
  });
}

TEST_P(EveryOp, ZeroRows) { check_all({64}, 0); }

TEST_P(EveryOp, SameInputSameBits) {
  for (const std::string& op : all_ops()) {
    const Instance instance = make(op, kFloat32, {3}, 20000);
    const Instance first = run(backend(), instance);
    for (int repeat = 0; repeat < 2; ++repeat) {
      EXPECT_TRUE(same_bits(first, run(backend(), instance))) << op;
    }
  }
}

// Two rows that lie over 2^32 elements apart, in one allocation of which little is touched.
TEST_P(EveryOp, HugeRowStride) {
  constexpr int64_t kPitch = (int64_t{1} << 34) + 4096;
  constexpr int64_t kSlot = 1 << 16;
  const std::shared_ptr<char> memory = backend().allocate(kPitch + 16 * kSlot);
  if (!memory) GTEST_SKIP() << "needs 16 GiB";
  for (const std::string& op : all_ops()) {
    for (const int64_t width : {256, 255}) {
      Instance instance = make(op, kBFloat16, {2}, width);
      // Calls `move(device address, image address, bytes)` for each row of a tensor.
      const auto transfer = [&](const Arg& arg, std::vector<char>& image, auto move) {
        char* start = memory.get() + (&arg - instance.args.data()) * kSlot;
        const size_t parts = arg.has_rows ? 2 : 1;
        const size_t bytes = image.size() / parts;
        for (size_t i = 0; i < parts; ++i) move(start + i * kPitch, &image[i * bytes], bytes);
        return start;
      };
      std::vector<archload::TensorView> views;
      for (const Arg& arg : instance.args) {
        if (!arg.is_tensor) continue;
        std::vector<char> image = image_of(arg);
        char* start = transfer(arg, image, [](char* there, char* here, size_t bytes) {
          backend().copy(there, here, bytes);
        });
        Shape strides = arg.strides;
        if (arg.has_rows) strides[0] = kPitch / archload::dtype_bytes(arg.dtype);
        views.emplace_back(start, backend().device(), arg.dtype, arg.shape, strides);
      }
      call(backend(), instance, views);
      for (Arg& arg : instance.args) {
        if (!arg.written) continue;
        std::vector<char> image = image_of(arg);
        transfer(arg, image,
                 [](char* there, char* here, size_t bytes) { backend().copy(here, there, bytes); });
        read_results(arg, image);
      }
      expect_right(instance, backend().fast_math());
    }
  }
}

RUN_ON(EveryOp, all_backends());

class EveryKernel : public BackendTest {
 protected:
  static bool has_dependent_launch() {
    return backend().variant != "generic" && archload::gpu_capability(0).major >= 9;
  }

  // Repeats a dense call `copies` times along the axis that `axis_of` picks (-1: not repeated),
  // and checks the first, a middle and the last copy.
  template <class AxisOf>
  static void check_repeated(Instance instance, int64_t copies, AxisOf axis_of) {
    std::vector<archload::TensorView> views;
    std::map<std::string, std::shared_ptr<char>> memories;
    for (const Arg& arg : instance.args) {
      if (!arg.is_tensor) continue;
      const std::vector<char> image = image_of(arg);
      Shape shape = arg.shape;
      if (axis_of(arg) >= 0) shape[axis_of(arg)] *= copies;
      const size_t bytes = image.size() * (axis_of(arg) >= 0 ? copies : 1);
      char* memory = (memories[arg.name] = backend().allocate(bytes)).get();
      if (memory == nullptr) GTEST_SKIP() << instance.op << " needs more memory than the GPU has";
      gpu::copy(memory, image.data(), image.size());
      for (size_t filled = image.size(); filled < bytes; filled *= 2) {
        gpu::copy(memory + filled, memory, std::min(filled, bytes - filled));
      }
      views.emplace_back(memory, backend().device(), arg.dtype, shape);
    }
    call(backend(), instance, views);
    for (const int64_t copy : {int64_t{0}, copies / 3 * 2, copies - 1}) {
      for (Arg& arg : instance.args) {
        if (!arg.written) continue;
        std::vector<char> image = image_of(arg);
        const size_t start = axis_of(arg) >= 0 ? copy * image.size() : 0;
        gpu::copy(image.data(), memories[arg.name].get() + start, image.size());
        read_results(arg, image);
      }
      expect_right(instance, backend().fast_math());
    }
  }

  static void check_huge_row_count(const std::string& op, int64_t width, int64_t row_elements) {
    constexpr int64_t kRows = 7;
    check_repeated(make(op, kBFloat16, {kRows}, width),
                   (int64_t{1} << 32) / (kRows * row_elements) + 3,
                   [](const Arg& arg) { return arg.has_rows ? 0 : -1; });
  }
};

TEST_P(EveryKernel, HugeTensors) {
  for (const std::string& op : all_ops()) {
    if (!case_of(op).rows_are_independent) continue;
    // Each tensor with whole rows gets over 2^32 elements.
    const int64_t width = case_of(op).usual_width;
    int64_t least = INT64_MAX;
    for (const Arg& arg : make(op, kBFloat16, {1}, width).args) {
      if (arg.has_rows && arg.count() >= width) least = std::min(least, arg.count());
    }
    check_huge_row_count(op, width, least);
  }
}

// More rows, or threads, than 32 bits can count.
TEST_P(EveryKernel, HugeCountOfTinyRows) {
  check_huge_row_count("rmsnorm", 1, 1);
  check_huge_row_count("silu_and_mul", 3, 3);
  check_huge_row_count("rotary_embedding", 1, 4);
}

TEST_P(EveryKernel, HugeSingleRow) {
  constexpr int64_t kWidth = 4099;
  for (const std::string op : {"rmsnorm", "merge_state_v2"}) {
    check_repeated(
        make(op, kBFloat16, {1, 1}, kWidth), (int64_t{1} << 32) / kWidth + 3, [](const Arg& arg) {
          return arg.shape.back() == kWidth ? static_cast<int>(arg.shape.size()) - 1 : -1;
        });
  }
}

// Small enough for racecheck: each way in which warps and blocks exchange partial results.
TEST_P(EveryKernel, SharedMemoryPaths) {
  for (const std::string& op : all_ops()) {
    for (const auto& [rows, width] : {std::pair{5, 1032}, {3, 128}, {1, 17001}}) {
      expect_runs_right(backend(), make(op, kFloat32, {rows}, width));
    }
    expect_runs_right(backend(), make(op, kBFloat16, {2}, 8192));
  }
}

TEST_P(EveryKernel, IsOneCapturableLaunchOnTheCallersStream) {
  void* stream = gpu::side_stream();
  for (const std::string& op : all_ops()) {
    Staged staged(backend(), make(op, kBFloat16, {3}, 20000));
    const gpu::Graph graph = gpu::capture(stream, [&] { staged.call(stream); });
    EXPECT_EQ(graph.nodes, 1U) << op;
    EXPECT_TRUE(staged.untouched()) << op << " ran outside the stream";
    graph.launch();
    expect_right(staged.finish(), backend().fast_math());
  }
}

TEST_P(EveryKernel, ZeroRowsLaunchNothing) {
  void* stream = gpu::side_stream();
  for (const std::string& op : all_ops()) {
    if (!case_of(op).rows_are_independent) continue;
    const Staged staged(backend(), make(op, kBFloat16, {0}, 64));
    EXPECT_EQ(gpu::capture(stream, [&] { staged.call(stream); }).nodes, 0U) << op;
  }
}

TEST_P(EveryKernel, DependentLaunchIsOnUnlessRefused) {
  void* stream = gpu::side_stream();
  for (const std::string& op : all_ops()) {
    for (const std::optional<bool> enable : {std::optional<bool>(), {true}, {false}}) {
      Instance instance = make(op, kBFloat16, {3}, 64);
      instance.set("enable_pdl", enable);
      const Staged staged(backend(), instance);
      const gpu::Graph graph = gpu::capture(stream, [&] {
        staged.call(stream);
        staged.call(stream);
      });
      EXPECT_EQ(graph.programmatic_edges, has_dependent_launch() && enable.value_or(true) ? 1U : 0U)
          << op;
    }
  }
}

TEST_P(EveryKernel, OneVariableTurnsDependentLaunchOff) {
  // The variable is read when a device is first used, so this takes a new process.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto count_edges = [] {
    Instance instance = make("rmsnorm", kBFloat16, {3}, 64);
    instance.set("enable_pdl", true);
    const Staged staged(backend(), instance);
    void* stream = gpu::side_stream();
    const gpu::Graph graph = gpu::capture(stream, [&] {
      staged.call(stream);
      staged.call(stream);
    });
    std::_Exit(static_cast<int>(graph.programmatic_edges));
  };
  setenv("ARCHLOAD_DISABLE_PDL", "1", 1);
  EXPECT_EXIT(count_edges(), testing::ExitedWithCode(0), "");
  unsetenv("ARCHLOAD_DISABLE_PDL");
}

// The arguments get their contents only after the op's kernel has started: all of them, or with
// the promise all but the weights and tables.
TEST_P(EveryKernel, WaitsForTheKernelBefore) {
  void* stream = gpu::side_stream();
  for (const std::string& op : all_ops()) {
    for (const auto& [width, promise] : {std::pair{128, false},
                                         {512, false},
                                         {515, false},
                                         {33000, false},
                                         {128, true},
                                         {512, true}}) {
      Instance instance = make(op, kFloat32, {2}, width);
      if (promise && !instance.has("constant_weights")) continue;
      if (promise) instance.set("constant_weights", true);
      const Staged source(backend(), instance);
      Staged staged(backend(), instance);
      std::vector<gpu::Transfer> transfers;
      for (const auto& [name, storage] : staged.storages) {
        if (promise && !instance[name].has_rows && !instance[name].written) continue;
        const std::vector<char> zeros(storage.image.size());
        gpu::copy(storage.memory.get(), zeros.data(), zeros.size());
        transfers.push_back(
            {storage.memory.get(), source.storages.at(name).memory.get(), zeros.size()});
      }
      gpu::capture(stream, [&] {
        gpu::transfer_late(stream, transfers);
        staged.call(stream);
      }).launch();
      expect_right(staged.finish(), backend().fast_math());
    }
  }
}

// Such a stream has only some of the multiprocessors, and room for smaller clusters.
TEST_P(EveryKernel, RunsOnAGreenContextsStream) {
  const std::vector<void*> streams = gpu::green_streams();
  if (streams.empty()) GTEST_SKIP() << "needs green contexts";
  for (void* stream : streams) {
    for (const char* op : {"top_k_renorm_probs", "top_p_renorm_probs", "sample"}) {
      Staged direct(backend(), make(op, kFloat32, {1}, 128256));
      direct.call(stream);
      gpu::synchronize(stream);
      expect_right(direct.finish(), backend().fast_math());
      Staged captured(backend(), make(op, kFloat32, {1}, 128256));
      gpu::capture(stream, [&] { captured.call(stream); }).launch();
      expect_right(captured.finish(), backend().fast_math());
    }
  }
}

TEST_P(EveryKernel, LeavesTheCurrentDevice) {
  if (archload::gpu_count() < 2) GTEST_SKIP() << "needs two GPUs";
  for (const std::string& op : all_ops()) {
    Staged staged(backend(), make(op, kBFloat16, {3}, 64));
    gpu::set_device(1);
    staged.call();
    EXPECT_EQ(gpu::current_device(), 1) << op;
    gpu::set_device(0);
    expect_right(staged.finish(), backend().fast_math());
  }
}

RUN_ON(EveryKernel, gpu_backends());

}  // namespace
}  // namespace ops_test
