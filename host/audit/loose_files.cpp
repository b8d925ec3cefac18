#include "audit/loose_files.hpp"

#include <map>

#include "os/files.hpp"

namespace archload::host::audit {
namespace {

bool is_digit_at(std::string_view text, size_t at) {
  return at < text.size() && text[at] >= '0' && text[at] <= '9';
}

// With a `*` for each "sm90a" or "compute_80", or if there is none, for the bare number `own`.
std::string with_stars_for_archs(const std::string& text, const std::string& own) {
  const std::string lower = lowercase(text);
  for (const Strings& prefixes : {Strings{"sm_", "sm-", "sm", "compute_"}, Strings{""}}) {
    std::string starred;
    size_t copied = 0;
    for (size_t at = 0; at < text.size(); ++at) {
      if (!is_digit_at(text, at) || (at > 0 && is_digit_at(text, at - 1))) continue;
      size_t end = at;
      while (is_digit_at(text, end)) ++end;
      const std::string_view before = std::string_view(lower).substr(copied, at - copied);
      const auto prefix =
          std::ranges::find_if(prefixes, [&](const auto& one) { return before.ends_with(one); });
      const std::string number = text.substr(at, end - at);
      if (prefix == prefixes.end() || (prefix->empty() ? number != own : !Arch::parse(number))) {
        continue;
      }
      starred += text.substr(copied, at - prefix->size() - copied) + "*";
      copied = text[end] == 'a' || text[end] == 'f' ? end + 1 : end;
    }
    if (copied != 0) return starred + text.substr(copied);
  }
  return text;
}

// So that k.ptx is an alternative to k_sm90.cubin.
std::string without_stars(std::string text) {
  std::erase_if(text, [](char c) { return contains(std::string_view("*_-./"), c); });
  return text;
}

struct Gathering {
  std::string folder;  // with stars
  Library whole;
  std::map<std::string, size_t> units{};  // by name, their places in the whole's code

  void add(Library file, const std::string& unit_name) {
    const size_t index = whole.loose_files.size();
    whole.loose_files.push_back({file.path, file.shown, group_images(file.code())});
    whole.bytes += file.bytes;
    for (Container& container : file.facts.code.containers) {
      container.file = index;
      whole.facts.code.containers.push_back(std::move(container));
    }
    std::vector<Container>& all = whole.whole_code->containers;
    size_t position = 0;
    for (const Container& own : file.code().containers) {
      const auto [place, is_new] =
          units.try_emplace(unit_name + '/' + std::to_string(position++), all.size());
      if (is_new) all.push_back({.file = index});
      Container& unit = all[place->second];
      unit.images.insert(unit.images.end(), own.images.begin(), own.images.end());
      unit.has_unknown_entries = unit.has_unknown_entries || own.has_unknown_entries;
    }
  }
};

}  // namespace

void gather_loose_files(std::vector<Library>& libraries) {
  std::map<std::string, Gathering> by_folder;
  std::vector<Library> others;
  for (Library& file : libraries) {
    if (!is_loose(file.kind) || !file.code().complete || !file.has_device_code()) {
      others.push_back(std::move(file));
      continue;
    }
    const std::vector<Image>& images = file.code().containers[0].images;
    const std::string own = images.empty() ? "" : Arch{images[0].arch.capability}.text();
    const std::string folder = with_stars_for_archs(os::parent_path(file.shown), own);
    const std::string name = os::file_name(file.shown);
    const auto [place, is_new] = by_folder.try_emplace(without_stars(folder));
    Library& whole = place->second.whole;
    if (is_new) {
      place->second.folder = folder;
      whole = {.path = file.path, .shown = file.shown, .kind = file.kind};
      whole.facts.code.complete = true;
      whole.whole_code = whole.facts.code;
    } else {
      const bool one_kind = whole.kind == file.kind && !whole.shown.ends_with('*');
      const std::string glob = one_kind ? std::string("*.") + file_kind_name(file.kind) : "*";
      whole.shown = place->second.folder == "." ? glob : place->second.folder + "/" + glob;
    }
    place->second.add(std::move(file),
                      without_stars(with_stars_for_archs(name.substr(0, name.rfind('.')), own)));
  }
  libraries = std::move(others);
  for (auto& [key, gathering] : by_folder) libraries.push_back(std::move(gathering.whole));
}

}  // namespace archload::host::audit
