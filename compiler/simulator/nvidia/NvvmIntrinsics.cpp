// Each NVVM intrinsic is one PTX instruction, and runs as that.
#include "compiler/simulator/nvidia/Ptx.h"

#include <algorithm>

namespace nereid::simulator {
namespace {

constexpr std::pair<std::string_view, std::string_view> kTemplates[] = {
    {"barrier.cta.sync.aligned.all", "bar.sync $0;"},
    {"barrier.cta.sync.aligned.count", "bar.sync $0, $1;"},
    {"barrier.cta.arrive.aligned.count", "bar.arrive $0, $1;"},
    {"barrier.cta.sync.all", "barrier.sync $0;"},
    {"barrier.cta.sync.count", "barrier.sync $0, $1;"},
    {"barrier.cta.arrive.count", "barrier.arrive $0, $1;"},
    {"bar.warp.sync", "bar.warp.sync $0;"},
    {"cp.async.commit.group", "cp.async.commit_group;"},
    {"cp.async.wait.group", "cp.async.wait_group $0;"},
    {"cp.async.wait.all", "cp.async.wait_all;"},
    {"cp.async.mbarrier.arrive.noinc.shared", "cp.async.mbarrier.arrive.noinc.shared.b64 [$0];"},
    {"elect.sync", "elect.sync $0|$1, $2;"},
    {"vote.ballot.sync", "vote.sync.ballot.b32 $0, $2, $1;"},
    {"vote.all.sync", "vote.sync.all.pred $0, $2, $1;"},
    {"vote.any.sync", "vote.sync.any.pred $0, $2, $1;"},
    {"redux.sync.add", "redux.sync.add.s32 $0, $1, $2;"},
    {"redux.sync.min", "redux.sync.min.s32 $0, $1, $2;"},
    {"redux.sync.max", "redux.sync.max.s32 $0, $1, $2;"},
    {"redux.sync.umin", "redux.sync.min.u32 $0, $1, $2;"},
    {"redux.sync.umax", "redux.sync.max.u32 $0, $1, $2;"},
    {"redux.sync.and", "redux.sync.and.b32 $0, $1, $2;"},
    {"redux.sync.or", "redux.sync.or.b32 $0, $1, $2;"},
    {"redux.sync.xor", "redux.sync.xor.b32 $0, $1, $2;"},
    {"prmt", "prmt.b32 $0, $1, $2, $3;"},
    {"griddepcontrol.wait", "griddepcontrol.wait;"},
    {"griddepcontrol.launch.dependents", "griddepcontrol.launch_dependents;"},
    {"ff2f16x2.rn", "cvt.rn.f16x2.f32 $0, $1, $2;"},
    {"ff2f16x2.rz", "cvt.rz.f16x2.f32 $0, $1, $2;"},
    {"ff2bf16x2.rn", "cvt.rn.bf16x2.f32 $0, $1, $2;"},
    {"ff2bf16x2.rz", "cvt.rz.bf16x2.f32 $0, $1, $2;"},
    {"f2bf16.rn", "cvt.rn.bf16.f32 $0, $1;"},
    {"f2bf16.rz", "cvt.rz.bf16.f32 $0, $1;"},
    {"f2tf32.rna", "cvt.rna.tf32.f32 $0, $1;"},
    {"ff.to.e4m3x2.rn", "cvt.rn.satfinite.e4m3x2.f32 $0, $1, $2;"},
    {"ff.to.e5m2x2.rn", "cvt.rn.satfinite.e5m2x2.f32 $0, $1, $2;"},
    {"f16x2.to.e4m3x2.rn", "cvt.rn.satfinite.e4m3x2.f16x2 $0, $1;"},
    {"f16x2.to.e5m2x2.rn", "cvt.rn.satfinite.e5m2x2.f16x2 $0, $1;"},
    {"e4m3x2.to.f16x2.rn", "cvt.rn.f16x2.e4m3x2 $0, $1;"},
    {"e5m2x2.to.f16x2.rn", "cvt.rn.f16x2.e5m2x2 $0, $1;"},
};

constexpr std::string_view kFloatInstructions[] = {
    "add", "sub", "mul", "div", "fma", "rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos", "tanh"};

std::string operands(size_t first, size_t count) {
  std::string list;
  for (size_t index = first; index < first + count; ++index)
    list += (index == first ? "$" : ",$") + std::to_string(index);
  return list;
}

std::string typeName(const Value &value) {
  return (value.element == kBF16 ? ".bf" : ".f") + std::to_string(value.element.bits) +
         (value.rows.size() == 2 ? "x2" : "");
}

/// The name spells only the types that it must: `bf16`, `f32.f32`, or all four.
std::string spellMma(const Call &call, const std::vector<std::string_view> &parts) {
  if (parts.size() < 5 || call.results.empty())
    return "";
  bool saturates = parts[4] == "satfinite";
  std::vector<std::string> types(parts.begin() + (saturates ? 5 : 4), parts.end());
  if (types.empty())
    return "";
  Type result = call.results[0].element;
  std::string sum = result.isFloat() ? "f" + std::to_string(result.bits) : "s32";
  if (types.size() == 2 && types[0].starts_with('f'))
    types = {types[0], "f16", "f16", types[1]};
  else if (types.size() != 4)
    types = {sum, types.front(), types.back(), sum};

  size_t results = call.results.size(), factors = call.arguments.size() - results;
  size_t lhs = parts[1].starts_with("m16") ? factors * 2 / 3 : factors / 2;
  return "mma." + std::string(parts[1]) + "." + std::string(parts[2]) + "." +
         std::string(parts[3]) + (saturates ? ".satfinite." : ".") + types[0] + "." + types[1] +
         "." + types[2] + "." + types[3] + " {" + operands(0, results) + "},{" +
         operands(results, lhs) + "},{" + operands(results + lhs, factors - lhs) + "},{" +
         operands(results + factors, results) + "};";
}

/// Gives nothing for an unknown intrinsic.
std::string spell(const Call &call) {
  if (const std::string_view *text = lookUp(kTemplates, call.name))
    return std::string(*text);
  std::string name(call.name);
  std::vector<std::string_view> parts = split(call.name, ".");
  size_t results = call.results.size(), arguments = call.arguments.size();
  if (std::string_view special = call.name; consumePrefix(special, "read.ptx.sreg."))
    return "mov.u32 $0, %" + std::string(special) + ";";
  if (parts[0] == "mma")
    return spellMma(call, parts);
  if (parts[0] == "shfl" && results == 1 && arguments == 4)
    return "shfl.sync." + std::string(parts[2]) + ".b32 $0, $2, $3, $4, $1;";
  if (parts[0] == "ldmatrix" || parts[0] == "stmatrix") {
    name += call.arguments[0].space == Space::Shared ? ".shared " : " ";
    return results != 0 ? name + "{" + operands(0, results) + "}, [" + operands(results, 1) + "];"
                        : name + "[$0], {" + operands(1, arguments - 1) + "};";
  }
  if (parts[0] == "setmaxnreg" || parts[0] == "membar" || parts[0] == "nanosleep")
    return name + " " + operands(0, arguments) + ";";
  if (std::ranges::count(kFloatInstructions, parts[0]) == 0 || results != 1)
    return "";
  if (parts.back() == "f" || parts.back() == "d" || ptx::findType(parts.back()))
    name.resize(name.rfind('.'));
  return name + typeName(call.results[0]) + " " + operands(0, 1 + arguments) + ";";
}

} // namespace

std::optional<Rows> lowerNvvmIntrinsic(Builder &b, const Call &call) {
  std::string text = spell(call);
  if (text.empty())
    return std::nullopt;
  std::vector<Register> registers;
  registers.reserve(call.results.size() + call.arguments.size());
  for (const Value &result : call.results)
    registers.push_back({b.poison(result.bits()), result.bits()});
  for (const Value &argument : call.arguments)
    registers.push_back(toRegister(b, argument));
  lowerPtx(b, text, registers, call.results.size());
  return fromRegisters(b, call, registers);
}

} // namespace nereid::simulator
