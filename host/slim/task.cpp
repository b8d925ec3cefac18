#include "slim/task.hpp"

#include "audit/package.hpp"
#include "audit/wording.hpp"
#include "base/error.hpp"
#include "os/files.hpp"
#include "os/output_file.hpp"
#include "os/process.hpp"
#include "rewrite/check.hpp"
#include "rewrite/collage.hpp"

namespace archload::host::slim {
namespace {

constexpr std::string_view kStagingPrefix = ".archload-slim+";

std::string staging_prefix_in(const std::string& parent) {
  for (const std::string& name : os::list_folder(parent)) {
    if (Staging::is_named_as_one(name) && os::has_ended(split(name, "+")[1])) {
      os::remove_all(os::join_path(parent, name));
    }
  }
  return os::join_path(parent, fmt::format("{}{}+", kStagingPrefix, os::process_tag()));
}

}  // namespace

void Task::refuse(const std::string& why) const {
  fail(ARCHLOAD_UNUSABLE, "{} cannot be {}: {}.", printable(typed), doing, printable(why));
}

void Task::write(const Bytes& content, const std::string& path, const std::string& step) const {
  os::OutputFile file(path);
  uint64_t written = 0;
  rewrite::copy_range(content, 0, content.size(), [&](std::string_view chunk) {
    file.append(chunk);
    written += chunk.size();
    monitor(step, static_cast<double>(written) / static_cast<double>(content.size()));
  });
  file.finish();
}

void Task::on_library(const std::string& name, const std::function<void()>& work) const {
  try {
    work();
  } catch (const rewrite::FailedCheck& error) {
    refuse(fmt::format("the {} {} failed its check, as {}. Pass it by with --exclude", doing, name,
                       error.what()));
  } catch (const BadFile& error) {
    refuse(fmt::format("{} is damaged or has changed, as {}. Pass it by with --exclude", name,
                       error.what()));
  } catch (const os::UnreadableFile& error) {
    refuse(name + " " + error.what());
  }
}

void Task::require_matches(const char* option, const Strings& globs, const Strings& names) const {
  for (const std::string& glob : globs) {
    const auto matches = [&](const std::string& name) { return audit::is_excluded(name, {glob}); };
    if (std::none_of(names.begin(), names.end(), matches)) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "{} {} matches no library in {}.", option, in_quotes(glob),
           printable(typed));
    }
  }
}

void Task::publish_new(const std::map<std::string, std::string>& files) const {
  for (const auto& [path, staged] : files) os::flush_to_disk(staged);
  monitor("Publishing", 0);  // the last chance to stop
  for (const auto& [path, staged] : files) require_absent(path);
  Strings published;
  try {
    for (const auto& [path, staged] : files) {
      os::replace_file(staged, path);
      published.push_back(path);
    }
  } catch (const os::WriteError&) {
    for (const std::string& path : published) os::remove_all(path);
    throw;
  }
}

Staging::Staging(const std::string& parent) : folder_(staging_prefix_in(parent)) {}

std::string Staging::new_path() {
  return os::join_path(folder_.path(), std::to_string(++paths_given_));
}

std::string Staging::new_file(std::string_view content) {
  std::string path = new_path();
  os::write_new_file(path, content, os::Access::kByUmask);
  return path;
}

bool Staging::is_named_as_one(const std::string& name) { return name.starts_with(kStagingPrefix); }

void Notes::append_to(Strings& sentences) const {
  for (const auto& [start, names] : names_) {
    const char* const mark = start.ends_with(" in") ? "" : ":";
    sentences.push_back(fmt::format("{}{} {}.", start, mark, audit::some_of(names)));
  }
}

std::string resolve_new(const std::string& path) {
  if (os::identify(path)) return os::real_path(path);
  if (os::parent_path(path) == path) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "--output is on {}, which is no drive or folder here.",
         printable(path));
  }
  // A `..` after a folder that is not there yet leads back to what is.
  const std::string joined =
      os::normal_path(os::join_path(resolve_new(os::parent_path(path)), os::file_name(path)));
  return os::identify(joined) ? os::real_path(joined) : joined;
}

std::string resolve_output_folder(const std::string& typed) {
  if (trim(typed).empty()) fail(ARCHLOAD_INVALID_ARGUMENT, "--output is empty.");
  std::string folder = resolve_new(os::absolute_path(typed));
  if (audit::is_wheel(folder) || (os::identify(folder) && !os::is_folder(folder))) {
    fail(ARCHLOAD_INVALID_ARGUMENT,
         "--output {} must be a folder, as there will be several wheels.", printable(typed));
  }
  return folder;
}

void require_absent(const std::string& path) {
  if (os::kind_of_entry(path) == os::EntryKind::kNone) return;
  fail(ARCHLOAD_UNUSABLE, "{} exists already. Remove it, or choose another --output.",
       printable(path));
}

NewFolders::NewFolders(const std::string& folder) {
  for (std::string path = folder; !os::identify(path); path = os::parent_path(path)) {
    made_.push_back(path);
  }
  os::make_folders(folder, os::Access::kByUmask);
}

NewFolders::~NewFolders() {
  for (const std::string& path : made_) os::remove_if_empty(path);
}

}  // namespace archload::host::slim
