// Changing a zip archive through libzip. What is left alone is not compressed again.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>

struct zip;

namespace archload::host::slim {

class ZipError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Entries are named by their index. Everything here throws ZipError.
class ZipEditor {
 public:
  // The archive is made if there is none.
  explicit ZipEditor(const std::string& path);

  // The entry keeps its name, date and permissions. `file` must last until the commit.
  void replace(uint64_t index, const std::string& file);
  void add(const std::string& name, const std::string& file);
  void remove(uint64_t index);

  // `progress` gets the fraction that is done, and may throw to stop the work.
  void commit(const std::function<void(double)>& progress);

 private:
  void check(bool succeeded) const;

  std::unique_ptr<zip, void (*)(zip*)> archive_;
};

}  // namespace archload::host::slim
