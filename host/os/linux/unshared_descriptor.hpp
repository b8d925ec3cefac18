#pragma once

namespace archload::host::os {

// An open file that a forked child does not keep. Open it under a ForkGuard.
class UnsharedDescriptor {
 public:
  explicit UnsharedDescriptor(int number);
  ~UnsharedDescriptor() { close(); }
  UnsharedDescriptor(const UnsharedDescriptor&) = delete;
  UnsharedDescriptor& operator=(const UnsharedDescriptor&) = delete;

  // Negative once it is closed.
  int number() const { return number_; }
  void close();

 private:
  int number_;
};

}  // namespace archload::host::os
