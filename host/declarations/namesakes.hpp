// Ops of one name in several variants of a plugin.
#pragma once

#include <string>
#include <vector>

#include "declarations/schema.hpp"

namespace archload::host {

// Whether both can be part of one plugin. A call that the first declines goes to the second as it
// is, with its outputs made, so then they must agree in everything that shapes it.
bool go_together(const Schema& first, const Schema& second);

// The schema with its outputs, for a message that two do not.
std::string text_with_outputs(const Schema& op);

// Adds a variant's ops to those of the earlier ones, which are in order of name. An op that is
// there already gains what only this variant declares of it, such as its backward op, and keeps
// only the promises that both make.
void merge_ops(std::vector<Schema>& ops, const std::vector<Schema>& later);

}  // namespace archload::host
