#include "diagnose/pytorch.hpp"

#include <fmt/core.h>

#include "cuda/catalog.hpp"
#include "diagnose/symbols.hpp"
#include "os/files.hpp"
#include "os/loader.hpp"
#include "os/loader_errors.hpp"

namespace archload::host {
namespace {

// Each build of PyTorch has libtorch_SUFFIX.so and libc10_SUFFIX.so for one of these, at most.
struct Backend {
  std::string_view suffix;
  const char* name;
};
constexpr Backend kBackends[] = {{"cuda", "CUDA"}, {"hip", "ROCm"}, {"xpu", "Intel's GPUs"}};

// How the symbols of its namespaces, of its casters for pybind11 and of its C APIs start.
constexpr const char* kNamespaces[] = {"2at", "3c10", "4c10d", "5torch", "6caffe2"};
constexpr const char* kBeforeNamespace[] = {
    "_ZN",   "_ZNK",  "_ZNR",  "_ZNO",  "_ZNKR",
    "_ZTIN", "_ZTVN", "_ZTSN", "_ZTHN", "_ZN8pybind116detail11type_casterIN"};
constexpr const char* kStableApi[] = {"aoti_torch_", "torch_"};

constexpr const char* kMatchThem =
    "Install its build for this PyTorch, or rebuild it against this one (pip install "
    "--no-build-isolation --no-cache-dir).";

bool is_pytorch_library(const std::string& soname) {
  const std::string name = short_name_of(soname);
  const std::string stem = split(name, "_")[0];
  return stem == "torch" || stem == "c10";  // not libtorchaudio, which is another package's
}

bool is_in_stable_api(const std::string& symbol) {
  return std::any_of(std::begin(kStableApi), std::end(kStableApi),
                     [&](const char* start) { return symbol.starts_with(start); });
}

// An extension's own function that takes a tensor is not.
bool is_pytorch_symbol(const std::string& symbol) {
  for (const std::string before : kBeforeNamespace) {
    for (const char* name : kNamespaces) {
      if (symbol.starts_with(before + name)) return true;
    }
  }
  return is_in_stable_api(symbol) || symbol.starts_with("THP");
}

class PyTorch {
 public:
  // The one in this process, or else the one that the chain leads to.
  static std::optional<PyTorch> in_use(const DependencyChain& chain) {
    for (const std::string& core : {unnumbered_file("c10"), unnumbered_file("torch_cpu")}) {
      if (const auto path = os::loaded_library_path(core)) return PyTorch(os::parent_path(*path));
      for (const Dependency& library : chain) {
        if (same_library_name(library.soname, core) && !library.path.empty()) {
          return PyTorch(os::parent_path(library.path));
        }
      }
    }
    return std::nullopt;
  }

  // "PyTorch 2.11.0+cu130", or its place if it doesn't say.
  std::string name() const {
    for (const std::string& line : split(version_file(), "\n")) {
      const Strings quoted = split(line, "'\"");
      if (line.starts_with("__version__") && quoted.size() == 3) return "PyTorch " + quoted[1];
    }
    return "the PyTorch in " + folder_;
  }

  std::string path_of(std::string_view file) const { return os::join_path(folder_, file); }

  Strings libraries() const {
    Strings names = os::list_folder(folder_);
    std::erase_if(names, [](const std::string& name) { return !is_pytorch_library(name); });
    return names;
  }

  bool serves(const Backend& backend) const {
    return os::is_file(path_of(unnumbered_file(fmt::format("torch_{}", backend.suffix)))) ||
           os::is_file(path_of(unnumbered_file(fmt::format("c10_{}", backend.suffix))));
  }

  const char* devices() const {
    for (const Backend& backend : kBackends) {
      if (serves(backend)) return backend.name;
    }
    return "the CPU alone";
  }

  // 0 if unknown.
  int cuda_major() const {
    const LibraryFacts facts = read_library(path_of(unnumbered_file("c10_cuda")), Depth::kLinkage);
    for (const std::string& soname : facts.linkage.needed) {
      if (cuda_major_of(soname) != 0) return cuda_major_of(soname);
    }
    return 0;
  }

 private:
  explicit PyTorch(std::string folder) : folder_(std::move(folder)) {}

  std::string version_file() const try {
    constexpr uint64_t kLargest = 1 << 16;
    return os::read_file(path_of("../version.py"), kLargest);
  } catch (const os::UnreadableFile&) {
    return "";  // libtorch, without Python, has none
  }

  std::string folder_;
};

Judgement for_other_devices(Verdict verdict, const std::string& needed, const Backend& backend,
                            const PyTorch& torch) {
  return {verdict,
          fmt::format("needs {}, from a PyTorch for {}, and {} is for {}", needed, backend.name,
                      torch.name(), torch.devices()),
          fmt::format("Install a PyTorch for {}, or this package's build for {}.", backend.name,
                      torch.devices())};
}

Judgement explain_own_library(const std::string& soname, const std::optional<PyTorch>& torch) {
  if (!torch) {
    return {Verdict::kMissingLibrary,
            fmt::format("needs {}, which comes with PyTorch, and that is not loaded", soname),
            "Import torch first."};
  }
  if (os::is_file(torch->path_of(soname))) {
    return {Verdict::kMissingLibrary,
            fmt::format("needs {}, which {} has, but has not loaded", soname, torch->name()),
            fmt::format("Load {} first, or put its folder on {}.", torch->path_of(soname),
                        os::by_system("the RPATH", "PATH"))};
  }
  for (const Backend& backend : kBackends) {
    if (contains(split(soname, "_."), backend.suffix) && !torch->serves(backend)) {
      return for_other_devices(Verdict::kMissingLibrary, soname, backend, *torch);
    }
  }
  return {Verdict::kMissingLibrary,
          fmt::format("was built for another version of PyTorch: it needs {}, which {} lacks",
                      soname, torch->name()),
          kMatchThem};
}

std::optional<Judgement> explain_other_cuda(const std::string& soname, const PyTorch& torch) {
  const int needed = cuda_major_of(soname);
  const int present = needed == 0 ? 0 : torch.cuda_major();
  if (present == 0 || present == needed) return std::nullopt;
  return Judgement{
      Verdict::kMissingLibrary,
      fmt::format("needs {}, from CUDA {}, and {} is for CUDA {}", soname, needed, torch.name(),
                  present),
      fmt::format("Install its build for CUDA {}, or a PyTorch for CUDA {}.", present, needed)};
}

Judgement explain_absent_symbol(const std::string& symbol, const PyTorch& torch) {
  const std::string needed = os::demangled(symbol);
  const auto other_version = [&](const std::string& has) {
    return Judgement{
        Verdict::kLoadFailed,
        fmt::format("was built for another version of PyTorch: it needs {}, and {} has {}", needed,
                    torch.name(), has),
        kMatchThem};
  };
  for (const std::string& library : torch.libraries()) {
    const std::optional<Namesake> namesake = find_namesake(torch.path_of(library), symbol);
    if (!namesake) continue;
    if (!namesake->string_abi) return other_version(namesake->signature);
    return {Verdict::kLoadFailed,
            fmt::format("was built with _GLIBCXX_USE_CXX11_ABI={}, and {} with {}: it needs {}",
                        1 - *namesake->string_abi, torch.name(), *namesake->string_abi, needed),
            kMatchThem};
  }
  const Strings words = split(split(needed, "(")[0], ":_ ");
  for (const Backend& backend : kBackends) {
    if (contains(words, backend.suffix) && !torch.serves(backend)) {
      return for_other_devices(Verdict::kLoadFailed, needed, backend, torch);
    }
  }
  if (!is_in_stable_api(symbol)) return other_version("no such thing");
  return {Verdict::kLoadFailed,
          fmt::format("needs {}, which is newer than the stable API of {}", symbol, torch.name()),
          "Upgrade PyTorch, or rebuild it with a lower TORCH_TARGET_VERSION."};
}

}  // namespace

std::optional<Judgement> blame_pytorch_for_library(const DependencyChain& chain) {
  const auto is_pytorchs = [](const Dependency& library) {
    return is_pytorch_library(library.soname);
  };
  if (std::none_of(chain.begin(), chain.end(), is_pytorchs)) return std::nullopt;
  const std::optional<PyTorch> torch = PyTorch::in_use(chain);
  // Its own libraries first, since CUDA's come with them.
  for (const Dependency& library : chain) {
    if (library.missing() && is_pytorchs(library))
      return explain_own_library(library.soname, torch);
  }
  for (const Dependency& library : chain) {
    if (!torch || !library.missing()) continue;
    if (std::optional<Judgement> cause = explain_other_cuda(library.soname, *torch)) return cause;
  }
  return std::nullopt;
}

std::optional<Judgement> blame_pytorch_for_symbol(const DependencyChain& chain,
                                                  const std::string& symbol) {
  if (!is_pytorch_symbol(symbol)) return std::nullopt;
  const std::optional<PyTorch> torch = PyTorch::in_use(chain);
  if (!torch) return std::nullopt;
  const std::string needed = os::demangled(symbol);
  for (const std::string& library : torch->libraries()) {
    if (!defines_symbol(torch->path_of(library), symbol)) continue;
    return Judgement{
        Verdict::kLoadFailed,
        fmt::format("needs {}, and is not linked to PyTorch's {}, which has it", needed, library),
        fmt::format("Link it with -l{}.", short_name_of(library))};
  }
  return explain_absent_symbol(symbol, *torch);
}

}  // namespace archload::host
