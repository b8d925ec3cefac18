#include "cuda/start_errors.hpp"

#include <fmt/core.h>

#include <set>

#include <span>
#include "cuda/driver.hpp"
#include "os/files.hpp"
#include "os/process.hpp"

namespace archload::host {
namespace {

constexpr int kInvalidDevice = 101;

// Whether another libcuda.so.1 on the same machine could do better.
enum class Fault { kLibrary, kMachine };

struct StartError {
  int number;
  const char* cause;  // follows "the driver PATH"
  const char* remedy;
  Fault fault = Fault::kMachine;
};

constexpr const char* kRestartMps =
    "Restart nvidia-cuda-mps-control, whose logs say more; or stop it, to run without MPS.";

// From CUresult in cuda.h.
constexpr StartError kStartErrors[] = {
    {2, "cannot reserve the address space that CUDA needs",
     "Lift the limit (ulimit -v); under AddressSanitizer, set ASAN_OPTIONS=protect_shadow_gap=0."},
    {3, "cannot start CUDA, as happens in a process forked after its parent used CUDA",
     "Start workers with spawn, or fork before the first use. If nothing forked, look for "
     "nvidia_uvm in dmesg."},
    {4, "is shutting down", "Use the GPU before the process begins to exit."},
    {kStubLibrary, "is the toolkit's stub", "Install NVIDIA's driver.", Fault::kLibrary},
    {36, "is too old for this call", "Upgrade the NVIDIA driver.", Fault::kLibrary},
    {46, "finds the GPU busy or closed to compute",
     "Wait for the process that holds it, or change its compute mode (nvidia-smi -c DEFAULT)."},
    {kNoDevice, "sees no GPU",
     "Check that nvidia-smi lists one, that this user can open /dev/nvidia*, and a container's "
     "--gpus option.",
     Fault::kLibrary},
    {kInvalidDevice, "cannot reach one of the GPUs",
     "Find it with nvidia-smi, and leave it out of CUDA_VISIBLE_DEVICES."},
    {102, "has no licence for this virtual GPU",
     "Check nvidia-gridd, and that it reaches its licence server."},
    {214, "met an uncorrectable error in the GPU's memory",
     "Reset the GPU or reboot, and check nvidia-smi -q -d ECC."},
    {304, "was refused a system call",
     "Let the sandbox or the container's seccomp profile allow it; strace shows which it is."},
    {500, "lacks a function, or a library that goes with it",
     "Reinstall the driver; in a container, upgrade the NVIDIA Container Toolkit or Docker "
     "Desktop.",
     Fault::kLibrary},
    {800, "is not permitted to use the GPU",
     "Give this user, or the container, access to /dev/nvidia*."},
    {801, "does not support CUDA on this GPU or system",
     "In a virtual machine, use a vGPU profile with compute, and a driver that suits the host's."},
    {802, "is waiting for the system's NVSwitch fabric",
     "Start nvidia-fabricmanager, of the same version as the driver."},
    {803, "does not match the kernel module",
     "Use the libcuda.so.1 that came with the kernel module; after an upgrade, reboot.",
     Fault::kLibrary},
    {804, "does not support this GPU",
     "Forward compatibility is for data-centre GPUs: use the libcuda.so.1 that came with the "
     "kernel "
     "module.",
     Fault::kLibrary},
    {805, "cannot connect to the MPS daemon",
     "Start nvidia-cuda-mps-control for this user, or correct CUDA_MPS_PIPE_DIRECTORY."},
    {806, "lost its connection to the MPS server", kRestartMps},
    {807, "finds the MPS server recovering from a fault",
     "Try again once its other clients have exited."},
    {808, "finds that the MPS server has all the clients that it can take",
     "Run fewer processes on this GPU."},
    {809, "finds that the MPS server has no connections left",
     "Lower CUDA_DEVICE_MAX_CONNECTIONS, or run fewer processes on this GPU."},
    {810, "was cut off by the MPS server", "Start the process again."},
    {999, "cannot reach its kernel modules, as happens after a suspend",
     "Reload nvidia_uvm (rmmod, then modprobe) or reboot; a container also needs "
     "/dev/nvidia-uvm."}};

constexpr const char* kReinstallAndRestart = "Reinstall NVIDIA's driver, and restart Windows.";

// Those whose causes or remedies above are Linux's own.
constexpr StartError kStartErrorsOnWindows[] = {
    {2, "cannot reserve the memory that CUDA needs", "Free some, or let the paging file grow."},
    {3, "cannot start CUDA", kReinstallAndRestart},
    {kNoDevice, "sees no GPU", "Check that nvidia-smi lists one, and its state in Device Manager."},
    {304, "was refused a system call", "Run the program outside its sandbox."},
    {500, "lacks a function, or a library that goes with it", kReinstallAndRestart},
    {800, "is not permitted to use the GPU", "Run the program outside its sandbox."},
    {803, "does not match the display driver", kReinstallAndRestart},
    {999, "cannot reach the display driver, as happens after its upgrade or crash",
     "Restart Windows."}};

const StartError* find_start_error(int number) {
  using Table = std::span<const StartError>;
  for (const Table table : {os::by_system<Table>({}, kStartErrorsOnWindows), Table(kStartErrors)}) {
    const auto known = std::ranges::find(table, number, &StartError::number);
    if (known != table.end()) return &*known;
  }
  return nullptr;
}

// CUDA reads the list up to its first entry that names no GPU.
std::optional<std::string> blame_visible_devices(int error) {
  const std::optional<std::string> visible = os::find_environment(kVisibleDevices);
  if (!visible) return std::nullopt;
  const Strings entries = split(*visible, ",");
  const std::string is =
      fmt::format("{} is {}", kVisibleDevices, visible->empty() ? "empty" : in_quotes(*visible));
  if (error == kInvalidDevice && std::set(entries.begin(), entries.end()).size() < entries.size()) {
    return is + ", which names a GPU twice. List each once.";
  }
  // Wherever there is a GPU there is a GPU 0.
  if (error != kNoDevice || trim(entries[0]) == "0") return std::nullopt;
  return is + ", which hides every GPU. Unset it, or list the GPUs to use.";
}

std::string remedy_for(const StartError& known) {
  if (known.fault == Fault::kMachine) return known.remedy;
  if (const std::optional<std::string> hidden = hidden_driver()) {
    return fmt::format("It hides {}: put that one's folder first on LD_LIBRARY_PATH. {}",
                       printable(*hidden), known.remedy);
  }
  if (!driver().is_compat() || known.number == kNoDevice) return known.remedy;
  return "Take its folder off LD_LIBRARY_PATH and out of ld.so.conf, and use the system's own "
         "driver.";
}

}  // namespace

std::string explain_start_error(int error) {
  if (const std::optional<std::string> blame = blame_visible_devices(error)) return *blame;
  const std::string subject = fmt::format("the {}driver {}", driver().is_compat() ? "compat " : "",
                                          printable(driver().library.value_or(Found{}).path));
  if (const StartError* known = find_start_error(error)) {
    return fmt::format("{} {} (error {}). {}", subject, known->cause, error, remedy_for(*known));
  }
  const char* words = nullptr;
  call_driver("cuGetErrorString", error, &words);
  return fmt::format("{} cannot start CUDA: {} (error {}). Look for {}.", subject,
                     printable(words != nullptr ? words : "unknown error"), error,
                     os::by_system("NVRM and Xid in dmesg", "nvlddmkm in the Event Viewer"));
}

}  // namespace archload::host
