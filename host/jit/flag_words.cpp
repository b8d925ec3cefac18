#include "jit/flag_words.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "jit/build_error.hpp"
#include "os/files.hpp"

namespace archload::host {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

constexpr uint64_t kLargestResponseFile = 1 << 20;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

struct Word {
  std::string text;
  bool starts_with_dash;  // outside quotes
};

struct Words {
  std::vector<Word> list;
  bool quotes_are_closed = true;
};

Words shell_words(std::string_view line) {
  Words words;
  char quote = 0;
  bool in_word = false;
  for (size_t at = 0; at < line.size(); ++at) {
    const char c = line[at];
    if (quote == 0 && contains(kSpaces, c)) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.list.push_back({"", c == '-'});
    const bool escapes = c == '\\' && at + 1 < line.size() &&
                         (quote == 0 || (quote == '"' && contains("\"\\$`", line[at + 1])));
    if (escapes) {
      words.list.back().text += line[++at];
    } else if (c == quote || (quote == 0 && (c == '"' || c == '\''))) {
      quote = c == quote ? '\0' : c;
    } else {
      words.list.back().text += c;
    }
  }
  words.quotes_are_closed = quote == 0;
  return words;
}

// Not the "-1" or "-x" of an expression.
bool is_option(const Word& word) {
  const std::string& text = word.text;
  if (!word.starts_with_dash || text.size() < 2) return false;
  if (text.size() == 2) return contains(std::string_view("DGILOUglw"), text[1]);
  return text[1] == '-' || std::isalpha(static_cast<unsigned char>(text[1])) != 0;
}

// These take a value in the same word, and it may hold spaces.
bool has_attached_value(const std::string& word) {
  return contains(word, '=') || contains(word, ',') || contains(word, '/') ||
         (word.size() > 2 && contains(std::string_view("DIL"), word[1]));
}

bool is_command_line(const std::vector<Word>& words) {
  if (words.size() < 2 || !is_option(words[0])) return false;
  return !has_attached_value(words[0].text) ||
         std::any_of(words.begin() + 1, words.end(), is_option);
}

// What follows these is one argument, whatever it holds.
bool takes_next_whole(const std::string& word) {
  return word.starts_with("-X") ? !contains(word, '=') : word.ends_with("-options");
}

}  // namespace

Strings flag_words(const Strings& flags) {
  Strings all;
  for (const std::string& flag : flags) {
    const Words words = shell_words(flag);
    if (!is_command_line(words.list) || (!all.empty() && takes_next_whole(all.back()))) {
      if (!words.list.empty()) all.emplace_back(trim(flag));
    } else if (words.quotes_are_closed) {
      for (const Word& word : words.list) all.push_back(word.text);
    } else {
      throw BuildError("has the flags " + in_quotes(flag) + ", in which a quote is not closed",
                       "Close it, or give each flag as a string of its own.");
    }
  }
  return all;
}

Strings words_in_response_file(const std::string& path) try {
  std::string text = os::read_file(path, kLargestResponseFile);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  const Words words = shell_words(text);
  if (!words.quotes_are_closed) {
    throw BuildError("has flags in " + path + ", in which a quote is not closed", "Close it.");
  }
  Strings all;
  for (const Word& word : words.list) all.push_back(word.text);
  return all;
} catch (const os::UnreadableFile& error) {
  throw BuildError(fmt::format("needs the flags in {}, which {}", path, error.what()),
                   "Check that path and its permissions.");
}

}  // namespace archload::host
