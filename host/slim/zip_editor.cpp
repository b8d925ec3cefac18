#include "slim/zip_editor.hpp"

#include <zip.h>

#include <ctime>
#include <exception>

namespace archload::host::slim {
namespace {

// zlib's default. libzip's own, 9, takes several times as long to save under 1%.
constexpr uint32_t kCompressionLevel = 6;

// libzip gives an entry its source file's mode unless its attributes are changed. This DOS flag,
// for backups, is the change that means nothing.
constexpr uint32_t kArchiveFlag = 0x20;

// No exception may pass through libzip.
struct Watch {
  const std::function<void(double)>& progress;
  double fraction = 0;
  std::exception_ptr stop{};

  static void note(zip_t*, double fraction, void* self) {
    static_cast<Watch*>(self)->fraction = fraction;
  }

  static int should_stop(zip_t*, void* self) {
    Watch& watch = *static_cast<Watch*>(self);
    try {
      watch.progress(watch.fraction);
    } catch (...) {
      watch.stop = std::current_exception();
    }
    return watch.stop ? 1 : 0;
  }
};

}  // namespace

ZipEditor::ZipEditor(const std::string& path)
    : archive_(zip_open(path.c_str(), ZIP_CREATE, nullptr), zip_discard) {
  if (!archive_) throw ZipError("its copy cannot be opened");
}

void ZipEditor::check(bool succeeded) const {
  if (!succeeded) throw ZipError(zip_strerror(archive_.get()));
}

void ZipEditor::replace(uint64_t index, const std::string& file) {
  zip_t* archive = archive_.get();
  zip_stat_t status;
  uint8_t system = 0;
  uint32_t attributes = 0;
  check(zip_stat_index(archive, index, 0, &status) == 0 &&
        zip_file_get_external_attributes(archive, index, 0, &system, &attributes) == 0);
  zip_source_t* source = zip_source_file(archive, file.c_str(), 0, -1);
  check(source != nullptr);
  const bool replaced = zip_file_replace(archive, index, source, 0) == 0;
  if (!replaced) zip_source_free(source);
  // The default method is deflate. Given the method that an entry has, libzip ignores the level.
  check(replaced &&
        zip_set_file_compression(archive, index, ZIP_CM_DEFAULT, kCompressionLevel) == 0 &&
        zip_file_set_mtime(archive, index, status.mtime, 0) == 0 &&
        zip_file_set_external_attributes(archive, index, 0, system, attributes ^ kArchiveFlag) ==
            0);
}

void ZipEditor::add(const std::string& name, const std::string& file) {
  constexpr uint32_t kPlainFile = 0100644;
  zip_t* archive = archive_.get();
  zip_source_t* source = zip_source_file(archive, file.c_str(), 0, -1);
  check(source != nullptr);
  const zip_int64_t added = zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_GUESS);
  if (added < 0) zip_source_free(source);
  const auto index = static_cast<uint64_t>(added);
  // One date for all, so that the same input gives the same bytes. An archive holds local times.
  std::tm date{};
  date.tm_year = 100;
  date.tm_mday = 1;
  date.tm_isdst = -1;
  check(added >= 0 &&
        zip_set_file_compression(archive, index, ZIP_CM_DEFAULT, kCompressionLevel) == 0 &&
        zip_file_set_mtime(archive, index, std::mktime(&date), 0) == 0 &&
        zip_file_set_external_attributes(archive, index, 0, ZIP_OPSYS_UNIX, kPlainFile << 16) == 0);
}

void ZipEditor::remove(uint64_t index) { check(zip_delete(archive_.get(), index) == 0); }

void ZipEditor::commit(const std::function<void(double)>& progress) {
  Watch watch{progress};
  zip_register_progress_callback_with_state(archive_.get(), 0, Watch::note, nullptr, &watch);
  zip_register_cancel_callback_with_state(archive_.get(), Watch::should_stop, nullptr, &watch);
  zip_t* archive = archive_.release();
  const bool closed = zip_close(archive) == 0;
  if (!closed) archive_.reset(archive);
  if (watch.stop) std::rethrow_exception(watch.stop);
  check(closed);
}

}  // namespace archload::host::slim
