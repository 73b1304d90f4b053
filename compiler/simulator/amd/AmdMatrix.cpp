// MFMA (CDNA3 ISA 7.1.4 "General input and output layout") and WMMA (RDNA3 ISA 7.9 "Wave Matrix
// Multiply Accumulate (WMMA)", RDNA4 ISA 7.12.2 "Matrix Element Storage in VGPRs").
#include "compiler/simulator/amd/Amd.h"
#include "compiler/simulator/lower/Matrix.h"

namespace nereid::simulator::amd {
namespace {

/// A square product, and where its operands are among the call's arguments.
struct Form {
  unsigned side = 0;
  unsigned depth = 0;
  Type a, b;
  std::array<unsigned, 3> arguments{0, 1, 2};
  bool saturates = false;
};

std::optional<Type> findOperandType(const Target &target, std::string_view name) {
  constexpr std::pair<std::string_view, Type> kTypes[] = {
      {"f16", kF16}, {"bf16", kBF16}, {"f32", kF32}, {"xf32", kTF32},
      {"f64", kF64}, {"i8", kI8},     {"iu8", kI8},  {"f8f6f4", kE4M3}};
  if ((name == "fp8" || name == "bf8") && target.fp8 != Fp8Encoding::None)
    return eightBitFloat(target, name == "bf8");
  const Type *type = lookUp(kTypes, name);
  return type ? std::optional(*type) : std::nullopt;
}

/// Reads `32x32x8f16`, `16x16x16bf16.1k` or `16x16x32.fp8.bf8`.
std::optional<Form> parseForm(const Target &target, std::string_view text) {
  Form form;
  form.side = consumeNumber(text);
  if ((form.side != 16 && form.side != 32) || !consumePrefix(text, "x") ||
      consumeNumber(text) != form.side || !consumePrefix(text, "x"))
    return std::nullopt;
  form.depth = consumeNumber(text);
  std::vector<std::string_view> names = split(text, ".");
  std::erase(names, "1k");
  if (names.empty())
    return std::nullopt;
  std::optional<Type> a = findOperandType(target, names.front());
  std::optional<Type> b = findOperandType(target, names.back());
  if (!a || !b)
    return std::nullopt;
  form.a = *a;
  form.b = *b;
  return form;
}

/// Gives false for the modifiers that broadcast, scale, or choose a format below eight bits.
bool applyModifiers(Builder &b, const Call &call, Form &form) {
  if (call.name.ends_with("iu8")) {
    form.a = b.immediate(call[0]) != 0 ? kI8 : kU8;
    form.b = b.immediate(call[2]) != 0 ? kI8 : kU8;
    form.arguments = {1, 3, 4};
    form.saturates = b.immediate(call[5]) != 0;
    return true;
  }
  size_t next = 3;
  if (call.name.ends_with("f8f6f4")) {
    for (Type *type : {&form.a, &form.b}) {
      Word format = b.immediate(call[next++]);
      if (format > 1)
        return false;
      *type = format == 0 ? kE4M3 : kE5M2;
    }
  }
  for (; next < call.arguments.size(); ++next)
    if (b.constantOf(call[next]) != Word{0})
      return false;
  return true;
}

/// The K of an element of A or B. `group` is `lane / side`.
unsigned depthOf(const Target &target, const Form &form, unsigned slots, unsigned group,
                 unsigned slot) {
  if (target.matrix == MatrixFamily::Rdna3)
    return slot;
  // The lane groups take turns every 64 bits on RDNA4, and every 128 bits on CDNA.
  unsigned run = std::min(slots, (isRdna(target) ? 64 : 128) / form.a.bits);
  return (slot / run * (target.waveSize / form.side) + group) * run + slot % run;
}

/// The row of an element of C or D.
unsigned rowOf(const Target &target, const Form &form, unsigned group, unsigned slot) {
  unsigned run = target.matrix == MatrixFamily::Rdna4                     ? 8
                 : target.matrix == MatrixFamily::Rdna3 || form.a == kF64 ? 1
                                                                          : 4;
  return (slot / run * (target.waveSize / form.side) + group) * run + slot % run;
}

} // namespace

std::optional<Rows> lowerMatrix(Builder &b, const Call &call) {
  const Target &target = b.target();
  std::string_view name = call.name;
  if (!consumePrefix(name, isRdna(target) ? "wmma." : "mfma."))
    return std::nullopt;
  consumePrefix(name, "scale.");
  Type sum = name.starts_with("i32") ? kI32 : name.starts_with("f64") ? kF64 : kF32;
  if (!consumePrefix(name, "i32.") && !consumePrefix(name, "f64.") && !consumePrefix(name, "f32."))
    return std::nullopt;
  std::optional<Form> parsed = parseForm(target, name);
  if (!parsed || !applyModifiers(b, call, *parsed))
    return std::nullopt;

  const Form &form = *parsed;
  unsigned side = form.side, lanes = target.waveSize;
  unsigned slots = target.matrix == MatrixFamily::Rdna3 ? form.depth : side * form.depth / lanes;
  if (slots == 0 || call.results[0].rows.size() != side * side / lanes)
    return std::nullopt;
  auto rowBits = [&](unsigned operand) {
    return call.arguments[form.arguments[operand]].element.bits;
  };
  Fragment lhs(form.a, rowBits(0), lanes, slots, form.depth, [&](unsigned lane, unsigned slot) {
    return Element{lane % side, depthOf(target, form, slots, lane / side, slot)};
  });
  Fragment rhs(form.b, rowBits(1), lanes, slots, side, [&](unsigned lane, unsigned slot) {
    return Element{depthOf(target, form, slots, lane / side, slot), lane % side};
  });
  Fragment sums(sum, sum.bits, lanes, side * side / lanes, side, [&](unsigned lane, unsigned slot) {
    return Element{rowOf(target, form, lane / side, slot), lane % side};
  });
  Rows inputs;
  for (unsigned argument : form.arguments)
    for (Row row : call.arguments[argument].rows)
      inputs.push_back(row);
  Product product{{side, side, form.depth}, lhs, rhs, sums, sums, form.saturates};
  // MIOpen's manual, "MI200 MFMA behavior specifics".
  if (target.has(FlushingProducts) && form.a.bits == 16)
    product.leastOperand = form.a == kF16 ? 0x1p-14 : 0x1p-126;
  return multiply(b, std::move(product), inputs);
}

} // namespace nereid::simulator::amd
