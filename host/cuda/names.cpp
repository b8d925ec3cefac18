#include "cuda/names.hpp"

#include "base/error.hpp"

namespace archload::host {
namespace {

struct Products {
  Version capability;
  const char* names;  // as product_key gives them
};

constexpr Products kProducts[] = {
    {{3, 7}, "k80"},
    {{5, 2}, "m40 m60"},
    {{6, 0}, "p100 gp100"},
    {{6, 1}, "p4 p40 p2000 p4000 p5000 p6000 titanxp"},
    {{7, 0}, "volta v100 v100s gv100 titanv"},
    {{7, 2}, "xavier"},
    {{7, 5},
     "turing t4 t4g t400 t600 t1000 t2000 titanrtx rtx8000 quadrortx4000 quadrortx5000 "
     "quadrortx6000"},
    {{8, 0}, "a100 a800 a30"},
    {{8, 6}, "a2 a10 a10g a16 a40 a400 a500 a1000 a2000 a3000 a4000 a4500 a5000 a5500 a6000"},
    {{8, 7}, "orin"},
    {{8, 9},
     "ada lovelace adalovelace l2 l4 l20 l40 l40s rtx500ada rtx1000ada rtx2000ada rtx3000ada "
     "rtx3500ada rtx4000ada rtx4500ada rtx5000ada rtx5880ada rtx6000ada"},
    {{9, 0}, "hopper h20 h100 h200 h800 gh200"},
    {{10, 0}, "b100 b200 gb200"},
    {{10, 3}, "b300 gb300"},
    {{10, 7}, "rubin verarubin"},
    {{11, 0}, "thor"},
    {{12, 0},
     "rtxpro500 rtxpro1000 rtxpro2000 rtxpro3000 rtxpro4000 rtxpro4500 rtxpro5000 rtxpro6000"},
    {{12, 1}, "spark gb10"}};

// By the first two digits of a GeForce's number.
constexpr std::pair<int, Version> kGeForceSeries[] = {{10, {6, 1}}, {16, {7, 5}}, {20, {7, 5}},
                                                      {30, {8, 6}}, {40, {8, 9}}, {50, {12, 0}}};

constexpr std::pair<const char*, const char*> kAmbiguous[] = {
    {"ampere", "an A100 is 8.0, and an A10 or RTX 3090 is 8.6"},
    {"blackwell", "a B200 is 10.0, a B300 10.3, an RTX 5090 12.0 and a DGX Spark 12.1"},
    {"rtx4000", "a Quadro RTX 4000 is 7.5, an RTX 4000 Ada 8.9 and an RTX PRO 4000 12.0"},
    {"rtx5000", "a Quadro RTX 5000 is 7.5, an RTX 5000 Ada 8.9 and an RTX PRO 5000 12.0"},
    {"rtx6000", "a Quadro RTX 6000 is 7.5, an RTX 6000 Ada 8.9 and an RTX PRO 6000 12.0"}};

// Each branch of the driver, and the CUDA that came with it. Windows' numbers lie between them.
constexpr std::pair<int, Version> kBranches[] = {
    {384, {9, 0}},  {390, {9, 1}},  {396, {9, 2}},  {410, {10, 0}}, {418, {10, 1}}, {440, {10, 2}},
    {450, {11, 0}}, {455, {11, 1}}, {460, {11, 2}}, {465, {11, 3}}, {470, {11, 4}}, {495, {11, 5}},
    {510, {11, 6}}, {515, {11, 7}}, {520, {11, 8}}, {525, {12, 0}}, {530, {12, 1}}, {535, {12, 2}},
    {545, {12, 3}}, {550, {12, 4}}, {555, {12, 5}}, {560, {12, 6}}, {565, {12, 7}}, {570, {12, 8}},
    {575, {12, 9}}, {580, {13, 0}}, {590, {13, 1}}, {595, {13, 2}}, {610, {13, 3}}, {615, {13, 4}}};

// Brands, memory and form, as in "NVIDIA A100-SXM4-80GB".
bool says_nothing_of_the_chip(const std::string& word) {
  constexpr std::string_view kWords[] = {
      "nvidia", "geforce", "tesla", "gpu",    "laptop",      "mobile",  "max",        "q",
      "ti",     "super",   "d",     "dgx",    "hgx",         "jetson",  "agx",        "nx",
      "nano",   "sff",     "pcie",  "server", "workstation", "edition", "generation", "blackwell"};
  return contains(kWords, word) || word.starts_with("sxm") || word.starts_with("nvl") ||
         word.starts_with("hbm") ||
         (word.ends_with("gb") && parse_number(word.substr(0, word.size() - 2)));
}

std::string product_key(std::string_view text) {
  Strings words = split_list(lowercase(text), " -_");
  std::erase_if(words, says_nothing_of_the_chip);
  return join(words, "");
}

std::string_view without_prefix(std::string_view text, std::string_view prefix) {
  return text.starts_with(prefix) ? text.substr(prefix.size()) : text;
}

std::optional<Version> geforce_capability(std::string_view key) {
  constexpr std::string_view kEndings[] = {"", "ti", "super", "tisuper", "d"};
  key = without_prefix(without_prefix(key, "rtx"), "gtx");
  if (key.size() < 4 || !contains(kEndings, key.substr(4))) return std::nullopt;
  const int number = parse_number(key.substr(0, 4)).value_or(0);
  for (const auto& [series, capability] : kGeForceSeries) {
    if (number / 100 == series && number % 100 >= 30 && number % 10 == 0) return capability;
  }
  return std::nullopt;
}

std::optional<Version> read_cuda_version(std::string_view text) {
  const std::optional<Version> version = Version::parse(trim(without_prefix(text, "cuda")));
  return version && version->major >= 9 && version->major <= 99 ? version : std::nullopt;
}

}  // namespace

std::optional<Arch> find_gpu(std::string_view text) {
  if (const std::optional<Arch> arch = Arch::parse(text)) return arch;
  const std::string key = product_key(text);
  const std::string_view model = without_prefix(without_prefix(key, "quadro"), "rtx");
  for (const Products& products : kProducts) {
    const Strings names = split(products.names, " ");
    if (contains(names, key) || contains(names, without_prefix(key, "quadro")) ||
        contains(names, model)) {
      return Arch{products.capability};
    }
  }
  const std::optional<Version> capability = geforce_capability(key);
  return capability ? std::optional(Arch{*capability}) : std::nullopt;
}

void refuse_gpu(std::string_view text) {
  const std::string lower = lowercase(trim(text));
  for (const auto& [name, choices] : kAmbiguous) {
    if (lower != name && product_key(text) != name) continue;
    fail(ARCHLOAD_INVALID_ARGUMENT, "{} names several GPUs: {}.", in_quotes(text), choices);
  }
  fail(ARCHLOAD_INVALID_ARGUMENT,
       "{} is not a GPU that archload knows. Give a name such as H100 or RTX 5090, a compute "
       "capability such as sm120 or 12.0, or cpu.",
       in_quotes(text));
}

Version parse_cuda_version(std::string_view text) {
  if (const std::optional<Version> version = read_cuda_version(lowercase(trim(text)))) {
    return *version;
  }
  fail(ARCHLOAD_INVALID_ARGUMENT, "{} is not a CUDA version. Write it like 12.8.", in_quotes(text));
}

Version parse_driver(std::string_view text) {
  const std::string lower = lowercase(trim(text));
  if (const std::optional<Version> version = read_cuda_version(lower)) return *version;
  const int number = Version::parse(without_prefix(lower, "r")).value_or(Version{}).major;
  std::optional<Version> cuda;
  for (const auto& [branch, version] : kBranches) {
    if (branch <= number) cuda = version;
  }
  if (cuda && number < std::end(kBranches)[-1].first + 5) return *cuda;
  fail(ARCHLOAD_INVALID_ARGUMENT,
       "{} is not a driver that archload knows. Give its number, such as 570.124, or the \"CUDA "
       "Version\" that nvidia-smi shows, such as 12.8.",
       in_quotes(text));
}

Target simulated_target(std::string_view gpu, std::string_view driver) {
  Target target{.simulated = true};
  if (!driver.empty()) target.driver = parse_driver(driver);
  if (lowercase(trim(gpu)) == "cpu") return target;
  const std::optional<Arch> arch = find_gpu(gpu);
  if (!arch) refuse_gpu(gpu);
  target.gpu = arch->capability;
  return target;
}

std::string driver_name(Version cuda) {
  for (const auto& [branch, version] : kBranches) {
    if (version == cuda) return fmt::format("{} (CUDA {})", branch, cuda.text());
  }
  return "for CUDA " + cuda.text();
}

}  // namespace archload::host
