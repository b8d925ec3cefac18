#include "os/linux/unshared_descriptor.hpp"

#include <unistd.h>

#include <set>
#include <utility>

#include "os/fork_safety.hpp"
#include "os/process.hpp"

namespace archload::host::os {
namespace {

Mutex unshared_mutex;
std::set<int*>* const unshared_numbers = new std::set<int*>;

// It takes no lock, as the child's other handlers may not have run yet.
void close_unshared() {
  for (int* number : *unshared_numbers) close(std::exchange(*number, -1));
  unshared_numbers->clear();
}

[[maybe_unused]] const bool kClosedInChildren = call_around_forks(nullptr, nullptr, close_unshared);

}  // namespace

UnsharedDescriptor::UnsharedDescriptor(int number) : number_(number) {
  const std::lock_guard lock(unshared_mutex);
  unshared_numbers->insert(&number_);
}

void UnsharedDescriptor::close() {
  const std::lock_guard lock(unshared_mutex);
  unshared_numbers->erase(&number_);
  if (number_ >= 0) ::close(std::exchange(number_, -1));
}

}  // namespace archload::host::os
