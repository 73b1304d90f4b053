// MFMA (CDNA3 ISA 7.1.4 "General input and output layout") and WMMA (RDNA3 ISA 7.9 "Wave Matrix
// Multiply Accumulate (WMMA)", RDNA4 ISA 7.12.2 "Matrix Element Storage in VGPRs"). Those of
// gfx1250, and the scales of both, follow AMD's rocjitsu emulator.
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
  std::vector<Scales> scales;
  Rows scaleRows;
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

/// Gives false for the formats of six bits.
bool chooseFormats(Builder &b, Form &form, Row ofA, Row ofB) {
  constexpr Type kFormats[] = {kE4M3, kE5M2, {}, {}, kE2M1, {}};
  form.a = kFormats[std::min<Word>(b.immediate(ofA), std::size(kFormats) - 1)];
  form.b = kFormats[std::min<Word>(b.immediate(ofB), std::size(kFormats) - 1)];
  return form.a.bits != 0 && form.b.bits != 0;
}

/// Each lane has the scale of its row or column, for the 32 along K that its group stands for. LLVM
/// takes two constant zeros to mean no scales.
bool applyMfmaScales(Builder &b, const Call &call, Form &form) {
  if (b.constantOf(call[6]) != Word{0} || b.constantOf(call[8]) != Word{0}) {
    for (size_t first : {5, 7}) {
      form.scales.push_back(
          {kE8M0, form.depth / 32, static_cast<unsigned>(b.immediate(call[first]) % 4),
           [side = form.side](unsigned outer, unsigned block) { return block * side + outer; }});
      form.scaleRows.push_back(call[first + 1]);
    }
  }
  return chooseFormats(b, form, call[3], call[4]);
}

/// One half of the wave has all scales of a row or column. Only fp4 may have E4M3 scales, and if
/// both sides are fp4 their scales have one format.
bool applyWmmaScales(Builder &b, const Call &call, Form &form) {
  form.arguments = {1, 3, 5};
  if (!chooseFormats(b, form, call[0], call[2]) || b.immediate(call[4]) != 0)
    return false;
  if (!call.name.starts_with("wmma.scale"))
    return form.a.bits == form.b.bits;
  for (size_t first : {6, 9}) {
    Word half = b.immediate(call[first]), format = b.immediate(call[first + 1]);
    if (half > 1 || (format != 0 && (format != 2 || (first == 6 ? form.a : form.b) != kE2M1)))
      return false;
    form.scales.push_back(
        {format == 0 ? kE8M0 : kE4M3, call.arguments[first + 2].bits() / 8, 0,
         [half](unsigned outer, unsigned) -> unsigned { return half * 16 + outer; }});
    form.scaleRows.push_back(call[first + 2]);
  }
  return form.a != form.b || form.scales[0].type == form.scales[1].type;
}

/// Gives false for the modifiers that broadcast or negate, and for the hints to reuse an operand.
bool applyModifiers(Builder &b, const Call &call, Form &form) {
  if (call.name.ends_with("f8f6f4"))
    return isRdna(b.target()) ? applyWmmaScales(b, call, form) : applyMfmaScales(b, call, form);
  if (call.name.ends_with("iu8")) {
    form.a = b.immediate(call[0]) != 0 ? kI8 : kU8;
    form.b = b.immediate(call[2]) != 0 ? kI8 : kU8;
    form.arguments = {1, 3, 4};
    form.saturates = b.immediate(call.arguments.back().rows[0]) != 0;
    return true;
  }
  if (b.target().matrix == MatrixFamily::Cdna5)
    form.arguments = form.a.bits == 8 ? std::array{0U, 1U, 3U} : std::array{1U, 3U, 5U};
  for (unsigned index = 0; index < call.arguments.size(); ++index)
    if (std::ranges::count(form.arguments, index) == 0 && b.constantOf(call[index]) != Word{0})
      return false;
  return true;
}

/// The K of an element of A or B. `group` is `lane / side`.
unsigned depthOf(const Target &target, const Form &form, Type type, unsigned slots, unsigned group,
                 unsigned slot) {
  if (target.matrix == MatrixFamily::Rdna3)
    return slot;
  // The lane groups take turns every 64 bits on RDNA4, and every 128 bits on CDNA.
  unsigned run = std::min(slots, (target.matrix == MatrixFamily::Rdna4 ? 64 : 128) / type.bits);
  return (slot / run * (target.waveSize / form.side) + group) * run + slot % run;
}

/// The row of an element of C or D.
unsigned rowOf(const Target &target, const Form &form, unsigned group, unsigned slot) {
  unsigned run = target.matrix == MatrixFamily::Rdna3 || form.a == kF64 ? 1
                 : isRdna(target)                                       ? 8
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
  consumePrefix(name, "scale16.");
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
    return Element{lane % side, depthOf(target, form, form.a, slots, lane / side, slot)};
  });
  Fragment rhs(form.b, rowBits(1), lanes, slots, side, [&](unsigned lane, unsigned slot) {
    return Element{depthOf(target, form, form.b, slots, lane / side, slot), lane % side};
  });
  Fragment sums(sum, sum.bits, lanes, side * side / lanes, side, [&](unsigned lane, unsigned slot) {
    return Element{rowOf(target, form, lane / side, slot), lane % side};
  });
  Rows inputs;
  // An operand of fp4 may come in a vector that is long enough for fp8.
  for (auto [argument, count] : {std::pair{form.arguments[0], lhs.rowCount()},
                                 {form.arguments[1], rhs.rowCount()},
                                 {form.arguments[2], sums.rowCount()}}) {
    const Rows &rows = call.arguments[argument].rows;
    if (rows.size() < count)
      return std::nullopt;
    inputs.insert(inputs.end(), rows.begin(), rows.begin() + count);
  }
  inputs.insert(inputs.end(), form.scaleRows.begin(), form.scaleRows.end());
  Product product{{side, side, form.depth}, lhs, rhs, sums, sums, form.saturates};
  product.scales = form.scales;
  // MIOpen's manual, "MI200 MFMA behavior specifics".
  if (target.has(FlushingProducts) && form.a.bits == 16)
    product.leastOperand = form.a == kF16 ? 0x1p-14 : 0x1p-126;
  return multiply(b, std::move(product), inputs);
}

} // namespace nereid::simulator::amd
