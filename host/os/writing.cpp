#include "os/writing.hpp"

#include <boost/filesystem/operations.hpp>

#include "os/native_path.hpp"

namespace archload::host::os {

void make_link(const std::string& target, const std::string& link) {
  boost::system::error_code error;
  fs::create_symlink(to_path(target), to_path(link), error);
  if (error) throw WriteError(error, "create the link " + link);
}

void make_hard_link(const std::string& file, const std::string& new_name) {
  boost::system::error_code error;
  fs::create_hard_link(to_path(file), to_path(new_name), error);
  if (error) throw WriteError(error, "create the hard link " + new_name);
}

uint64_t count_hard_links(const std::string& file) {
  boost::system::error_code error;
  const uint64_t count = fs::hard_link_count(to_path(file), error);
  return error ? 0 : count;
}

bool remove_all(const std::string& path) {
  boost::system::error_code error;
  fs::remove_all(to_path(path), error);
  return !error;
}

void remove_if_empty(const std::string& folder) {
  boost::system::error_code ignored;
  fs::remove(to_path(folder), ignored);
}

}  // namespace archload::host::os
