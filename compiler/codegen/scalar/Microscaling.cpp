#include "compiler/codegen/scalar/Microscaling.h"

#include "compiler/codegen/scalar/Packing.h"

#include <llvm/IR/PatternMatch.h>

namespace nereid::codegen {
namespace {

using llvm::ArrayRef;
using llvm::Value;

/// Two codes of E2M1 in each byte. Most pairs are the halves of a byte already.
Scalars pairUp(Builder &builder, ArrayRef<Value *> codes) {
  using namespace llvm::PatternMatch;
  Scalars bytes;
  for (size_t i = 0; i < codes.size(); i += 2) {
    Value *byte = nullptr;
    if (i + 1 == codes.size())
      byte = codes[i];
    else if (!match(codes[i], m_And(m_Value(byte), m_SpecificInt(15))) ||
             !match(codes[i + 1], m_LShr(m_Specific(byte), m_SpecificInt(4))))
      byte = builder.CreateOr(codes[i], builder.CreateShl(codes[i + 1], 4));
    bytes.push_back(byte);
  }
  return bytes;
}

} // namespace

std::optional<Scalars> emitScaled(ScalarIsa &isa, llvm::StringRef format, ArrayRef<Value *> codes,
                                  ArrayRef<Value *> powers) {
  using enum MatrixFormat;
  if (!isa.target.has(Fp4Casts))
    return std::nullopt;
  MatrixFormat kind = format == "e2m1" ? E2M1 : format == "e4m3" ? E4M3 : E5M2;
  Scalars values;
  while (values.size() < codes.size()) {
    // Neighbours that share a scale are converted together.
    Value *power = powers[values.size()];
    size_t count =
        powers.drop_front(values.size()).take_while([&](Value *it) { return it == power; }).size();
    ArrayRef<Value *> run = codes.slice(values.size(), count);
    Scalars decoded =
        isa.decodeScaled(kind == E2M1 ? pairUp(isa.builder, run) : Scalars(run), kind, power);
    values.append(decoded.begin(), decoded.begin() + count);
  }
  return values;
}

Scalars scalePairs(Builder &builder, ArrayRef<Value *> values, Value *power) {
  if (auto *constant = llvm::dyn_cast<llvm::ConstantFP>(power);
      constant && constant->isExactlyValue(1))
    return Scalars(values);
  auto *pair = llvm::FixedVectorType::get(builder.getBFloatTy(), 2);
  // The upper half of such a float has all of it.
  Value *factor = builder.CreateShuffleVector(builder.CreateBitCast(power, pair), {1, 1});
  return inGroups(values, 2, [&](ArrayRef<Value *> two) {
    return unpack(builder, builder.CreateFMul(pack(builder, two, pair), factor),
                  builder.getBFloatTy());
  });
}

} // namespace nereid::codegen
