// The AMDGPU intrinsics that compute, that give a thread's position, or that synchronise.
#include "compiler/simulator/amd/Amd.h"
#include "compiler/simulator/lower/Waves.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace nereid::simulator {
namespace {

constexpr std::string_view kWithoutEffect[] = {
    "sched.barrier", "sched.group.barrier", "iglp.opt",       "s.setprio",      "s.nop",
    "s.sleep",       "s.wait.dscnt",        "s.wait.loadcnt", "s.wait.storecnt"};

constexpr double kTurn = 2 * std::numbers::pi;

/// V_SIN_F32 and V_COS_F32 take their argument in turns.
RealFunction findTranscendental(std::string_view name) {
  if (name == "sin")
    return [](double x, double, double) { return std::sin(std::remainder(x, 1.0) * kTurn); };
  if (name == "cos")
    return [](double x, double, double) { return std::cos(std::remainder(x, 1.0) * kTurn); };
  if (name == "log" || name == "rsq")
    return findRealFunction(name == "log" ? "log2" : "rsqrt");
  return name == "exp2" || name == "rcp" || name == "sqrt" ? findRealFunction(name) : nullptr;
}

/// V_PERM_B32: selectors 8 to 11 spread a sign bit, 12 gives zero, and the rest give ones.
Word permuteBytes(Word high, Word low, Word selectors) {
  Word bytes = high << 32 | low, result = 0;
  for (unsigned index = 0; index < 4; ++index, selectors >>= 8) {
    Word selector = selectors & 0xFF;
    Word byte = selector < 8    ? bytes >> selector * 8
                : selector < 12 ? -(bytes >> ((selector - 8) * 16 + 15) & 1)
                                : -Word{selector != 12};
    result |= (byte & 0xFF) << index * 8;
  }
  return result;
}

/// V_CVT_SCALE_PK8 on gfx1250, as MLIR's `amdgpu.scaled_ext_packed_matrix` describes it: the lower
/// half of the wave holds the scales of both halves, in one byte for blocks of 32 fp8 and else in
/// two.
Row findOctetScale(Builder &b, const Call &call, Type small) {
  Word selector = b.immediate(call[2]);
  if (selector != 0 && (selector != 8 || small == kE2M1))
    b.unsupported("scale selector " + std::to_string(selector) + " of a conversion");
  unsigned upperShift = small == kE2M1 || selector == 8 ? 8 : 0;
  return b.effect({call[1]}, 1, [upperShift](Instance &x) {
    for (unsigned lane : Lanes{x.lanes})
      x.out(0)[lane] = x.in(0)[lane % 16] >> lane / 16 * upperShift & 0xFF;
    return x.requireWholeWave("a conversion of eight values") ? Step::Next : Step::Faulted;
  })[0];
}

/// CDNA4 ISA, V_CVT_SCALEF32_PK_F32_FP4 and its kin: the last argument chooses a pair of the word,
/// and only the exponent of the scale counts.
std::optional<Rows> lowerScaledConversion(Builder &b, const Call &call) {
  std::string_view name = call.name;
  bool isPair = name.starts_with("cvt.scalef32.pk.") && b.target().matrix == MatrixFamily::Cdna4;
  bool isOctet = name.starts_with("cvt.scale.pk8.") && b.target().matrix == MatrixFamily::Cdna5;
  if ((!isPair && !isOctet) || !call.results[0].element.isFloat())
    return std::nullopt;
  Type small = name.ends_with("fp4") ? kE2M1 : name.ends_with("fp8") ? kE4M3 : kE5M2;
  Row factor = convert(b, kE8M0, kF64,
                       isPair ? extractBits(b, call[1], 23, 8) : findOctetScale(b, call, small));
  Rows codes = regroup(b, call.arguments[0].rows, 32, small.bits), results;
  Word first = isPair ? 2 * b.immediate(call[2]) : 0;
  for (Word index = first; results.size() < call.results[0].rows.size(); ++index) {
    Row exact = convert(b, small, kF64, codes[index % codes.size()]);
    results.push_back(
        convert(b, kF64, call.results[0].element, floatOp(b, FloatOp::Mul, kF64, exact, factor)));
  }
  return results;
}

/// The conversions to eight bits do not saturate.
std::optional<Rows> lowerConversion(Builder &b, const Call &call) {
  std::string_view name = call.name;
  if (name == "cvt.pkrtz")
    return Rows{convert(b, kF32, kF16, call[0], Rounding::TowardZero),
                convert(b, kF32, kF16, call[1], Rounding::TowardZero)};
  if (b.target().fp8 == Fp8Encoding::None)
    return std::nullopt;
  Type small = amd::eightBitFloat(b.target(), name.find("bf8") != std::string_view::npos);
  auto widen = [&](Word byte) {
    return convert(b, small, kF32, extractBits(b, call[0], byte % 4 * 8, 8));
  };
  if (name == "cvt.f32.fp8" || name == "cvt.f32.bf8")
    return Rows{widen(b.immediate(call[1]))};
  if (name == "cvt.pk.f32.fp8" || name == "cvt.pk.f32.bf8")
    return Rows{widen(2 * b.immediate(call[1])), widen(2 * b.immediate(call[1]) + 1)};
  if (name == "cvt.pk.f16.fp8" || name == "cvt.pk.f16.bf8")
    return Rows{convert(b, kF32, kF16, widen(0)), convert(b, kF32, kF16, widen(1))};
  if (name != "cvt.pk.fp8.f32" && name != "cvt.pk.bf8.f32")
    return std::nullopt;
  Rows halves = regroup(b, {call[2]}, 32, 16);
  halves[b.immediate(call[3])] =
      regroup(b, {convert(b, kF32, small, call[0]), convert(b, kF32, small, call[1])}, 8, 16)[0];
  return regroup(b, halves, 16, 32);
}

Row extractField(Builder &b, const Call &call, bool isSigned) {
  auto field = [](Word x, Word start, Word length, Word extends) -> Word {
    if (length % 32 == 0)
      return 0;
    Word bits = (extends != 0 ? signExtend(x, 32) : x) >> start % 32 & lowBits(length % 32);
    return (extends != 0 ? signExtend(bits, length % 32) : bits) & UINT32_MAX;
  };
  return b.map(lanewise(field), call[0], call[1], call[2], isSigned ? 1 : 0);
}

Row lowerArithmetic(Builder &b, const Call &call) {
  std::string_view name = call.name;
  Type type = call.arguments[0].element;
  if (RealFunction function = findTranscendental(name)) {
    // The single-precision instructions know no denormals.
    auto flush = [&](Row x) {
      return type == kF32 ? floatOp(b, FloatOp::FlushDenormal, type, x) : x;
    };
    return flush(realOp(b, function, type, flush(call[0])));
  }
  if (name == "fmed3") {
    auto median = [](double x, double y, double z) {
      if (std::isnan(x) || std::isunordered(y, z))
        return minimumNumber(minimumNumber(x, y), z);
      return maximumNumber(minimumNumber(x, y), minimumNumber(maximumNumber(x, y), z));
    };
    return realOp(b, median, type, call[0], call[1], call[2]);
  }
  if (name == "fdot2.bf16.bf16") {
    auto wide = [&](Row x) { return convert(b, kBF16, kF64, x); };
    Row sum = wide(call[2]);
    for (size_t half = 0; half < 2; ++half)
      sum = floatOp(b, FloatOp::Fma, kF64, wide(call.arguments[0].rows[half]),
                    wide(call.arguments[1].rows[half]), sum);
    return convert(b, kF64, kBF16, sum);
  }
  if (name == "class")
    return classify(b, type, call[0], call[1]);
  if (name == "frexp.mant" || name == "frexp.exp")
    return name == "frexp.mant"
               ? splitExponent(b, type, call[0])[0]
               : convert(b, kI32, call.results[0].element, splitExponent(b, type, call[0])[1]);
  if (name == "perm")
    return b.map(lanewise([](Word x, Word y, Word z, Word) { return permuteBytes(x, y, z); }),
                 call[0], call[1], call[2]);
  if ((name == "ubfe" || name == "sbfe") && type.bits == 32)
    return extractField(b, call, name == "sbfe");
  if (name == "mbcnt.lo" || name == "mbcnt.hi") {
    auto count = [](Word mask, Word sum, Word lane, Word first) {
      return (sum + std::popcount(mask << first & lowBits(lane))) & UINT32_MAX;
    };
    return b.map(lanewise(count), call[0], call[1], readPosition(b, Position::Lane),
                 name == "mbcnt.hi" ? 32 : 0);
  }
  if (name == "ballot")
    return convert(b, {64}, call.results[0].element, ballot(b, call[0]));
  return kNoRow;
}

} // namespace

std::optional<Rows> lowerAmdIntrinsic(Builder &b, const Call &call) {
  std::string_view name = call.name;
  for (auto lower : {amd::lowerLaneExchange, amd::lowerMemory, amd::lowerAsync, amd::lowerMatrix,
                     lowerScaledConversion, lowerConversion})
    if (std::optional<Rows> rows = lower(b, call))
      return rows;
  if (name.starts_with("workitem.id.") || name.starts_with("workgroup.id."))
    return Rows{readPosition(b, name.starts_with("workitem") ? Position::Thread : Position::Block,
                             name.back() - 'x')};
  if (name == "wave.id")
    return Rows{readPosition(b, Position::Wave)};
  if (name == "wavefrontsize")
    return Rows{b.constant(b.target().waveSize)};
  if (!call.arguments.empty() && call.results.size() == 1) {
    Row row = lowerArithmetic(b, call);
    return row != kNoRow ? std::optional(Rows{row}) : std::nullopt;
  }
  if (name == "s.barrier") {
    amd::waitForShared(b, /*unlessAlone=*/true);
    arriveAtBarrier(b, Builder::kZero, Builder::kZero, true);
  } else if (name == "wave.barrier") {
    synchronizeWave(b);
  } else if (std::ranges::count(kWithoutEffect, name) == 0) {
    return std::nullopt;
  }
  return Rows{};
}

} // namespace nereid::simulator
