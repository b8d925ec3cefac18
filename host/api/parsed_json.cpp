#include "api/parsed_json.hpp"

#include "base/json.hpp"

namespace archload::host {
namespace {

Json place_json(const std::optional<size_t>& position) {
  return position ? Json(*position) : Json();
}

Json argument_json(const ArgReference& arg) {
  const Json whole = Json::array({"arg", arg.position});
  return arg.item ? Json::array({"item", whole, *arg.item}) : whole;
}

Json term_json(const Term& term) {
  const auto of_two = [&](const char* name) {
    return Json::array({name, term_json(term.operands[0]), term_json(term.operands[1])});
  };
  switch (term.kind) {
    case Term::Kind::kNumber:
      return term.number;
    case Term::Kind::kValue:
      return argument_json(term.arg);
    case Term::Kind::kSize:
      return Json::array({"size", argument_json(term.arg), term.number});
    case Term::Kind::kNdim:
      return Json::array({"ndim", argument_json(term.arg)});
    case Term::Kind::kNumel:
      return Json::array({"numel", argument_json(term.arg)});
    case Term::Kind::kLength:
      return Json::array({"len", argument_json(term.arg)});
    case Term::Kind::kAdd:
      return of_two("+");
    case Term::Kind::kSubtract:
      return of_two("-");
    case Term::Kind::kMultiply:
      return of_two("*");
    case Term::Kind::kFloorDivide:
      return of_two("/");
    case Term::Kind::kRemainder:
      return of_two("%");
    case Term::Kind::kCeilDivide:
      return of_two("ceil_div");
    case Term::Kind::kMin:
      return of_two("min");
    case Term::Kind::kMax:
      return of_two("max");
  }
  return {};
}

Json sizes_json(const Sizes& sizes) {
  switch (sizes.kind) {
    case Sizes::Kind::kOne:
      return term_json(sizes.term);
    case Sizes::Kind::kFromData:
      return Json::array({"?"});
    case Sizes::Kind::kAxesOfTensor:
      return Json::array({"axes", argument_json(sizes.arg), sizes.first_axis, sizes.end_axis});
    case Sizes::Kind::kItemsOfList:
      return Json::array({"items", argument_json(sizes.arg)});
  }
  return {};
}

Json dtype_json(const DeclaredOutput& output, const Schema& op) {
  if (!output.dtype_source) return dtype_name(output.dtype);
  const Json source = argument_json(*output.dtype_source);
  return op.args[output.dtype_source->position].holds_tensors() ? Json::array({"dtype", source})
                                                                : source;
}

Json output_json(const DeclaredOutput& output, const Schema& op) {
  Json shape = Json::array();
  for (const Sizes& sizes : output.shape) shape.push_back(sizes_json(sizes));
  return {{"position", output.position},
          {"dtype", dtype_json(output, op)},
          {"shape", shape},
          {"strided_as", output.layout_source ? argument_json(*output.layout_source) : Json()},
          {"condition", place_json(output.condition)}};
}

}  // namespace

std::string parsed_json(const Schema& op) {
  constexpr const char* kRoles[] = {"saved", "incoming", "outgoing", "default"};
  Json json{{"outputs", Json::array()},
            {"backward", Json::array()},
            {"casts", Json::array()},
            {"seed", place_json(op.seed)},
            {"deterministic", place_json(op.deterministic)},
            {"any_strides", op.takes_any_strides},
            {"must_be_kept", op.must_be_kept()}};
  for (const DeclaredOutput& output : op.outputs)
    json["outputs"].push_back(output_json(output, op));
  for (const auto [role, position] : op.backward_args) {
    json["backward"].push_back(Json::array({kRoles[static_cast<int>(role)], position}));
  }
  for (const auto& [position, dtype] : op.casts) {
    json["casts"].push_back(Json::array({position, dtype ? Json(dtype_name(*dtype)) : Json()}));
  }
  return json.dump();
}

}  // namespace archload::host
