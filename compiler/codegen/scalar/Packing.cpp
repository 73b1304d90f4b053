#include "compiler/codegen/scalar/Packing.h"

#include <llvm/IR/PatternMatch.h>

namespace nereid::codegen {
namespace {

using llvm::Type;
using llvm::Value;

constexpr unsigned kWordBits = 32;

unsigned storedBits(Type *type) {
  return type->isPointerTy() ? 64 : std::max<unsigned>(8, type->getPrimitiveSizeInBits());
}

Value *stripBitCasts(Value *value) {
  while (auto *cast = llvm::dyn_cast<llvm::BitCastInst>(value))
    value = cast->getOperand(0);
  return value;
}

Value *reinterpret(Builder &builder, Value *value, Type *type) {
  return value->getType() == type ? value : builder.CreateBitCast(stripBitCasts(value), type);
}

/// The vector whose elements, in order, are exactly `elements`, or null.
Value *commonSource(llvm::ArrayRef<Value *> elements) {
  Value *source = nullptr;
  for (auto [i, element] : llvm::enumerate(elements)) {
    auto *extract = llvm::dyn_cast<llvm::ExtractElementInst>(stripBitCasts(element));
    if (!extract || (source && source != extract->getVectorOperand()))
      return nullptr;
    auto *index = llvm::dyn_cast<llvm::ConstantInt>(extract->getIndexOperand());
    if (!index || !index->equalsInt(i))
      return nullptr;
    source = extract->getVectorOperand();
  }
  auto *type = llvm::cast<llvm::FixedVectorType>(source->getType());
  return type->getNumElements() == elements.size() ? source : nullptr;
}

Value *makeVector(Builder &builder, llvm::ArrayRef<Value *> elements) {
  if (elements.size() == 1)
    return elements.front();
  if (Value *source = commonSource(elements))
    return source;
  Value *vector =
      llvm::PoisonValue::get(llvm::FixedVectorType::get(elements[0]->getType(), elements.size()));
  for (auto [i, element] : llvm::enumerate(elements))
    vector = builder.CreateInsertElement(vector, element, builder.getInt32(i));
  return vector;
}

Scalars splitVector(Builder &builder, Value *packed, Type *element, unsigned count) {
  if (count == 1)
    return {reinterpret(builder, packed, element)};
  Value *vector = reinterpret(builder, packed, llvm::FixedVectorType::get(element, count));
  Scalars elements;
  for (unsigned i = 0; i < count; ++i)
    elements.push_back(builder.CreateExtractElement(vector, builder.getInt32(i)));
  return elements;
}

Value *toStored(Builder &builder, Value *element) {
  if (element->getType()->isPointerTy())
    return builder.CreatePtrToInt(element, builder.getInt64Ty());
  return element->getType()->isIntegerTy(1) ? builder.CreateZExt(element, builder.getInt8Ty())
                                            : element;
}

} // namespace

Type *registerType(mlir::Type type, llvm::LLVMContext &context) {
  type = mlir::getElementTypeOrSelf(type);
  if (mlir::isa<tile::PointerType>(type))
    return llvm::PointerType::get(context, kGlobalSpace);
  if (type.isF16())
    return Type::getHalfTy(context);
  if (type.isBF16())
    return Type::getBFloatTy(context);
  if (type.isF32())
    return Type::getFloatTy(context);
  if (type.isF64())
    return Type::getDoubleTy(context);
  return Type::getIntNTy(context, type.isIndex() ? kWordBits : type.getIntOrFloatBitWidth());
}

Type *carrierType(unsigned bytes, llvm::LLVMContext &context) {
  if (bytes <= 4)
    return Type::getIntNTy(context, 8 * bytes);
  return llvm::FixedVectorType::get(Type::getInt32Ty(context), bytes / 4);
}

// Narrow elements go through whole words, which are what both back ends keep in registers.
Value *pack(Builder &builder, llvm::ArrayRef<Value *> elements, Type *type) {
  Scalars parts;
  for (Value *element : elements)
    parts.push_back(toStored(builder, element));
  unsigned perWord = kWordBits / storedBits(parts[0]->getType());
  if (perWord > 1 && parts.size() > perWord) {
    Scalars words;
    for (unsigned i = 0; i < parts.size(); i += perWord)
      words.push_back(reinterpret(builder,
                                  makeVector(builder, llvm::ArrayRef(parts).slice(i, perWord)),
                                  builder.getInt32Ty()));
    parts = std::move(words);
  }
  return reinterpret(builder, makeVector(builder, parts), type);
}

Scalars unpack(Builder &builder, Value *packed, Type *element) {
  unsigned bits = storedBits(element);
  unsigned total = storedBits(packed->getType());
  bool isBool = element->isIntegerTy(1);
  Type *stored = isBool || element->isPointerTy() ? builder.getIntNTy(bits) : element;

  Scalars elements;
  if (bits < kWordBits && total > kWordBits) {
    for (Value *word : splitVector(builder, packed, builder.getInt32Ty(), total / kWordBits))
      elements.append(splitVector(builder, word, stored, kWordBits / bits));
  } else {
    elements = splitVector(builder, packed, stored, total / bits);
  }
  if (stored != element)
    for (Value *&value : elements)
      value = isBool ? builder.CreateIsNotNull(value) : builder.CreateIntToPtr(value, element);
  return elements;
}

Scalars packWords(Builder &builder, llvm::ArrayRef<Value *> elements) {
  Scalars words;
  if (elements.empty())
    return words;
  Type *word = builder.getInt32Ty();
  unsigned bits = storedBits(elements[0]->getType());
  if (bits > kWordBits) {
    for (Value *element : elements)
      words.append(splitVector(builder, toStored(builder, element), word, bits / kWordBits));
    return words;
  }
  unsigned perWord = kWordBits / bits;
  for (unsigned i = 0; i < elements.size(); i += perWord) {
    Scalars group(elements.drop_front(i).take_front(perWord));
    group.resize(perWord, llvm::Constant::getNullValue(elements[0]->getType()));
    words.push_back(pack(builder, group, word));
  }
  return words;
}

Scalars unpackWords(Builder &builder, llvm::ArrayRef<Value *> words, Type *element,
                    unsigned count) {
  unsigned step = std::max(1U, storedBits(element) / kWordBits);
  Scalars elements;
  for (unsigned i = 0; elements.size() < count; i += step)
    elements.append(unpack(builder, makeVector(builder, words.slice(i, step)), element));
  elements.truncate(count);
  return elements;
}

std::pair<Value *, unsigned> wordHolding(Builder &builder, llvm::ArrayRef<Value *> bytes) {
  using namespace llvm::PatternMatch;
  Value *vector = nullptr;
  uint64_t first = 0;
  auto follows = [&](auto byte) {
    return match(byte.value(),
                 m_ExtractElt(m_Specific(vector), m_SpecificInt(first + byte.index())));
  };
  if (!match(bytes[0], m_ExtractElt(m_Value(vector), m_ConstantInt(first))) ||
      first % bytes.size() != 0 || storedBits(vector->getType()) > kWordBits ||
      !llvm::all_of(llvm::enumerate(bytes), follows))
    return {packWords(builder, bytes)[0], 0};
  Value *word = reinterpret(builder, vector, builder.getIntNTy(storedBits(vector->getType())));
  return {builder.CreateZExt(word, builder.getInt32Ty()), first};
}

Scalars inGroups(llvm::ArrayRef<Value *> values, unsigned size,
                 llvm::function_ref<Scalars(llvm::ArrayRef<Value *>)> convert) {
  Scalars results;
  for (unsigned i = 0; i < values.size(); i += size) {
    Scalars group(values.drop_front(i).take_front(size));
    group.resize(size, llvm::Constant::getNullValue(values[0]->getType()));
    results.append(convert(group));
  }
  results.truncate(values.size());
  return results;
}

} // namespace nereid::codegen
