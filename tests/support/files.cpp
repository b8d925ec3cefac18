#include "support/files.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace archload::test {
namespace {

namespace fs = std::filesystem;

std::string with_parent(const std::string& path) {
  fs::create_directories(fs::path(path).parent_path());
  return path;
}

}  // namespace

TempDir::TempDir() : path_(fs::canonical(fs::temp_directory_path()) / "archload-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string write_file(const std::string& path, const std::string& content) {
  if (!(std::ofstream(with_parent(path), std::ios::binary) << content)) {
    throw std::runtime_error("cannot write " + path);
  }
  return path;
}

std::string copy_file(const std::string& from, const std::string& to) {
  fs::copy_file(from, with_parent(to), fs::copy_options::overwrite_existing);
  return to;
}

std::string make_link(const std::string& target, const std::string& path) {
  fs::create_symlink(target, with_parent(path));
  return path;
}

std::string make_folder(const std::string& path) {
  fs::create_directories(path);
  return path;
}

std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

bool exists(const std::string& path) { return fs::exists(path); }

void remove_all(const std::string& path) { fs::remove_all(path); }

}  // namespace archload::test
