#include "support/files.hpp"

#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

namespace archload::test {
namespace {

namespace fs = std::filesystem;

// MinGW's paths take other narrow text for Latin-1.
fs::path to_path(const std::string& text) { return std::u8string(text.begin(), text.end()); }

fs::path with_parent(const std::string& path) {
  fs::create_directories(to_path(native(path)).parent_path());
  return to_path(native(path));
}

}  // namespace

TempDir::TempDir() {
  const std::u8string start = (fs::canonical(fs::temp_directory_path()) /
                               (kOnWindows ? u8"archload тест 試験 " : u8"archload-test-"))
                                  .u8string();
  std::random_device random;
  do {
    path_.assign(start.begin(), start.end());
    // Without digits, which a test may look for in a message.
    for (int count = 0; count < 8; ++count) path_ += static_cast<char>('g' + random() % 12);
  } while (!fs::create_directory(to_path(path_)));
  fs::permissions(to_path(path_), fs::perms::owner_all);
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(to_path(path_), ignored);
}

std::string write_file(const std::string& path, const std::string& content) {
  if (!(std::ofstream(with_parent(path), std::ios::binary) << content)) {
    throw std::runtime_error("cannot write " + path);
  }
  return native(path);
}

std::string copy_file(const std::string& from, const std::string& to) {
  fs::copy_file(to_path(native(from)), with_parent(to), fs::copy_options::overwrite_existing);
  return native(to);
}

std::string make_link(const std::string& target, const std::string& path) {
  fs::create_symlink(target, with_parent(path));
  return path;
}

void move_file(const std::string& from, const std::string& to) {
  fs::rename(to_path(from), to_path(to));
}

bool is_empty_folder(const std::string& path) { return fs::is_empty(to_path(path)); }

std::string make_folder(const std::string& path) {
  fs::create_directories(to_path(path));
  return path;
}

std::string read_file(const std::string& path) {
  const std::ifstream file(to_path(native(path)), std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

bool exists(const std::string& path) { return fs::exists(to_path(native(path))); }

void remove_all(const std::string& path) { fs::remove_all(to_path(native(path))); }

}  // namespace archload::test
