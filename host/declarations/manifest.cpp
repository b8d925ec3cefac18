#include "declarations/manifest.hpp"

#include <archload/plugin.h>

#include <map>

#include "base/error.hpp"
#include "declarations/op_records.hpp"

namespace archload::host {
namespace {

constexpr size_t kMostOps = 4096;

Records split_records(std::string_view section) {
  Records records;
  while (!section.empty()) {
    const std::string_view record = section.substr(0, section.find('\0'));
    const size_t equals = record.find('=');
    if (equals != std::string_view::npos) {
      records.emplace(record.substr(0, equals), record.substr(equals + 1));
    }
    section.remove_prefix(std::min(section.size(), record.size() + 1));
  }
  return records;
}

std::string_view single(const Records& records, std::string_view key) {
  if (records.count(key) != 1) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "it has {} '{}' records, not one", records.count(key), key);
  }
  return records.find(key)->second;
}

[[noreturn]] void reject_value(const Records& records, std::string_view key) {
  fail(ARCHLOAD_INVALID_ARGUMENT, "its '{}' is {}", key, in_quotes(single(records, key)));
}

bool choice(const Records& records, std::string_view key, std::string_view yes,
            std::string_view no) {
  const std::string_view value = single(records, key);
  if (value != yes && value != no) reject_value(records, key);
  return value == yes;
}

std::vector<Schema> parse_ops(const Records& records) {
  if (records.count("op") > kMostOps) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "it has more than {} ops", kMostOps);
  }
  std::map<std::string, Schema> by_name;
  for (auto [record, end] = records.equal_range("op"); record != end; ++record) {
    try {
      Schema schema = parse_schema(record->second);
      const std::string name = schema.name;
      if (!by_name.emplace(name, std::move(schema)).second) {
        fail(ARCHLOAD_INVALID_ARGUMENT, "another op has that name");
      }
    } catch (const HostError& error) {
      fail(error.status(), "in the schema {}, {}", in_quotes(record->second.substr(0, 200)),
           error.what());
    }
  }
  apply_op_records(records, by_name);
  std::vector<Schema> ops;
  ops.reserve(by_name.size());
  for (auto& [name, schema] : by_name) ops.push_back(std::move(schema));
  return ops;
}

}  // namespace

bool Manifest::abi_is_served() const { return abi >= 1 && abi <= ARCHLOAD_ABI_VERSION; }

std::string Manifest::unmet_need() const {
  if (abi_is_served()) return "";
  return fmt::format("has plugin ABI {}, and this host serves up to {}", abi, ARCHLOAD_ABI_VERSION);
}

Manifest parse_manifest(std::string_view section) {
  const Records records = split_records(section);
  if (!records.contains("name")) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "it names no plugin, as when ARCHLOAD_PLUGIN is left out");
  }
  Manifest manifest;
  manifest.name = single(records, "name");
  manifest.version = single(records, "version");
  const std::optional<int> abi = parse_number(single(records, "abi"));
  if (!abi) reject_value(records, "abi");
  manifest.abi = *abi;
  if (!manifest.abi_is_served()) return manifest;

  manifest.fast_math = choice(records, "math", "fast", "precise");
  manifest.has_cpu_code = choice(records, "cpu", "1", "0");
  manifest.cuda = Version::parse(single(records, "cuda"));
  if (!manifest.cuda && single(records, "cuda") != "none") reject_value(records, "cuda");
  manifest.ops = parse_ops(records);
  return manifest;
}

const Schema* find_op(const std::vector<Schema>& ops, std::string_view name) {
  for (const Schema& op : ops) {
    if (op.name == name) return &op;
  }
  return nullptr;
}

Strings op_names(const std::vector<Schema>& ops) {
  Strings names;
  for (const Schema& op : ops) names.push_back(op.name);
  return names;
}

}  // namespace archload::host
