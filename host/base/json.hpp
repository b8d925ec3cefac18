// JSON output.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace archload::host {

using Json = nlohmann::ordered_json;

// ASCII only, with invalid UTF-8 replaced: no text from a file can break it or reach a terminal
// raw.
inline std::string to_text(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace);
}

inline Json string_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace archload::host
