// What can be said of a candidate.
#pragma once

#include <string>

namespace archload::host {

enum class Verdict {
  kOk,
  kUnreadable,
  kNotALibrary,
  kTruncated,
  kWrongCpu,
  kNotAPlugin,
  kAbiMismatch,
  kNoImage,
  kDriverTooOld,
  kMissingLibrary,
  kLibcTooOld,
  kFastMath,
  kMissingOp,
  kSchemaMismatch,
  kDisabled,
  kNotTried,
  kLoadFailed,
  kBuildFailed,
  kNoSourceBuilds,
};

constexpr const char* verdict_name(Verdict verdict) {
  constexpr const char* kNames[] = {
      "ok",           "unreadable",   "not-a-library", "truncated",       "wrong-cpu",
      "not-a-plugin", "abi-mismatch", "no-image",      "driver-too-old",  "missing-library",
      "libc-too-old", "fast-math",    "missing-op",    "schema-mismatch", "disabled",
      "not-tried",    "load-failed",  "build-failed",  "no-source-builds"};
  return kNames[static_cast<int>(verdict)];
}

struct Judgement {
  Verdict verdict = Verdict::kNotTried;
  std::string detail{};  // one line that follows the file's name: "is empty"
  std::string remedy{};  // a sentence
  std::string output{};  // more lines, such as a compiler's errors

  bool ok() const { return verdict == Verdict::kOk; }
};

}  // namespace archload::host
