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
    {"fence.proxy.async", "fence.proxy.async;"},
    {"fence.proxy.async.shared_cta", "fence.proxy.async.shared::cta;"},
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
    {"ff.to.e2m1x2.rn.satfinite", "cvt.rn.satfinite.e2m1x2.f32 $0, $1, $2;"},
    {"e2m1x2.to.f16x2.rn", "cvt.rn.f16x2.e2m1x2 $0, $1;"},
    {"tcgen05.alloc.cg1", "tcgen05.alloc.cta_group::1.b32 [$0], $1;"},
    {"tcgen05.alloc.shared.cg1", "tcgen05.alloc.cta_group::1.shared.b32 [$0], $1;"},
    {"tcgen05.dealloc.cg1", "tcgen05.dealloc.cta_group::1.b32 $0, $1;"},
    {"tcgen05.relinq.alloc.permit.cg1", "tcgen05.relinquish_alloc_permit.cta_group::1;"},
    {"tcgen05.commit.cg1", "tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [$0];"},
    {"tcgen05.commit.shared.cg1",
     "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared.b64 [$0];"},
    {"tcgen05.wait.ld", "tcgen05.wait::ld;"},
    {"tcgen05.wait.st", "tcgen05.wait::st;"},
    {"tcgen05.fence.before.thread.sync", "tcgen05.fence::before_thread_sync;"},
    {"tcgen05.fence.after.thread.sync", "tcgen05.fence::after_thread_sync;"},
    {"tcgen05.cp.128x256b.cg1", "tcgen05.cp.cta_group::1.128x256b [$0], $1;"},
    {"tcgen05.cp.128x128b.cg1", "tcgen05.cp.cta_group::1.128x128b [$0], $1;"},
    {"tcgen05.cp.64x128b_warpx2_02_13.cg1",
     "tcgen05.cp.cta_group::1.64x128b.warpx2::02_13 [$0], $1;"},
    {"tcgen05.cp.64x128b_warpx2_01_23.cg1",
     "tcgen05.cp.cta_group::1.64x128b.warpx2::01_23 [$0], $1;"},
    {"tcgen05.cp.32x128b_warpx4.cg1", "tcgen05.cp.cta_group::1.32x128b.warpx4 [$0], $1;"},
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

/// `mma.block.scale.m16n8k64.row.col.mxf4.scale.2x.f32.e2m1.e2m1.f32.ue8m0`, in which `scale.2x`
/// may be left out. Every form has four registers of A and two of B.
std::string spellScaledMma(const std::vector<std::string_view> &parts) {
  std::string text =
      "mma.block_scale." + std::string(parts[3]) + ".row.col.kind::" + std::string(parts[6]);
  if (parts[7] == "scale")
    text += ".scale_vec::" + std::string(parts[8].substr(0, 1)) + "X";
  for (std::string_view type : std::span(parts).last(5))
    text += "." + std::string(type);
  return text +
         " {$0,$1,$2,$3},{$4,$5,$6,$7},{$8,$9},{$10,$11,$12,$13},$14,{$15,$16},$17,{$18,$19};";
}

/// `tcgen05.mma.shared` and `tcgen05.mma.tensor.mxf4.block_scale.block32`. The last arguments are
/// the kind if the name has none, the number of blocks, and the use of the collector.
std::string spellTensorProduct(Builder &b, const Call &call,
                               const std::vector<std::string_view> &parts) {
  constexpr std::string_view kKinds[] = {"f16", "tf32", "f8f6f4", "i8"};
  size_t count = call.arguments.size();
  bool isScaled = parts.size() > 4 && parts[4] == "block_scale";
  if ((parts[2] != "shared" && parts[2] != "tensor") || (parts.size() > 3 && !isScaled) ||
      b.immediate(call[count - 2]) != 1 || b.immediate(call[count - 1]) != 0)
    return "";
  std::string_view kind = isScaled ? call.name.substr(call.name.find("mxf"))
                                   : kKinds[b.immediate(call[5]) % std::size(kKinds)];
  return "tcgen05.mma.cta_group::1.kind::" + std::string(kind) +
         (parts[2] == "tensor" ? " [$0], [$1], $2, $3, " : " [$0], $1, $2, $3, ") +
         (isScaled ? "[$5], [$6], $4;" : "$4;");
}

/// `tcgen05.ld.32x32b.x4`, with its vector in single registers. The last argument says to pack.
std::string spellTensorMove(Builder &b, const Call &call, bool isSplit) {
  size_t results = call.results.size(), arguments = call.arguments.size();
  std::string name(call.name);
  if (b.immediate(call[arguments - 1]) != 0)
    name += results != 0 ? ".pack::16b" : ".unpack::16b";
  if (results != 0)
    return name + " {" + operands(0, results) + "}, [" + operands(results, 1) + "]" +
           (isSplit ? ", " + operands(results + 1, 1) : "") + ";";
  size_t first = isSplit ? 2 : 1;
  return name + (isSplit ? " [$0], $1, {" : " [$0], {") + operands(first, arguments - first - 1) +
         "};";
}

/// A vector of words is a register for each.
std::vector<Value> splitVectors(const std::vector<Value> &values) {
  std::vector<Value> result;
  for (const Value &value : values) {
    if (value.element != kU32 || value.rows.size() == 1)
      result.push_back(value);
    else
      for (Row row : value.rows)
        result.push_back({kU32, {row}});
  }
  return result;
}

/// Gives nothing for an unknown intrinsic.
std::string spell(Builder &b, const Call &call) {
  if (const std::string_view *text = lookUp(kTemplates, call.name))
    return std::string(*text);
  std::string name(call.name);
  std::vector<std::string_view> parts = split(call.name, ".");
  size_t results = call.results.size(), arguments = call.arguments.size();
  if (std::string_view special = call.name; consumePrefix(special, "read.ptx.sreg."))
    return "mov.u32 $0, %" + std::string(special) + ";";
  if (parts[0] == "mma")
    return parts[1] == "block" ? spellScaledMma(parts) : spellMma(call, parts);
  if (parts[0] == "tcgen05" && parts[1] == "mma")
    return spellTensorProduct(b, call, parts);
  if (parts[0] == "tcgen05" && (parts[1] == "ld" || parts[1] == "st"))
    return spellTensorMove(b, call, parts[2] == "16x32bx2");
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

std::optional<Rows> lowerNvvmIntrinsic(Builder &b, const Call &whole) {
  Call call{whole.name, splitVectors(whole.arguments), splitVectors(whole.results)};
  std::string text = spell(b, call);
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
