// Loads, stores and atomics in global memory.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/codegen/SharedTile.h"
#include "compiler/codegen/nvidia/NvidiaIsa.h"
#include "compiler/codegen/scalar/Effects.h"
#include "compiler/codegen/scalar/Packing.h"

namespace nereid::codegen {
namespace {

/// One thread's share of an access, as a list of vectors.
class Access {
public:
  Access(Emitter &emitter, mlir::Operation *op, const Layout &layout, size_t maxVectorBits = 4)
      : emitter(emitter), builder(emitter.builder), registers(layout.registerMask()),
        vector(Contiguity::of(op).vectorIn(layout)),
        view(pointerOf(op).getDefiningOp<tile::ViewOp>()) {
    vector.truncate(std::min(vector.size(), maxVectorBits));
    unit = tile::elementBytes(
        llvm::cast<tile::PointerType>(mlir::getElementTypeOrSelf(pointerOf(op))).getPointee());
    if (mlir::Value mask = maskOf(op))
      masks = emitter.get(mask, layout);
    if (view)
      locateInView(layout);
    else
      pointers = emitter.get(pointerOf(op), layout);
  }

  unsigned count() const { return 1U << (llvm::popcount(registers) - vector.size()); }
  unsigned bytes() const { return unit << vector.size(); }
  llvm::Type *carrier() const { return carrierType(bytes(), builder.getContext()); }
  uint32_t indexOf(unsigned number) const {
    return depositBits(number, registers & ~maskOf(vector));
  }

  Scalars gather(llvm::ArrayRef<llvm::Value *> tile, unsigned number) const {
    Scalars part;
    for (unsigned i = 0; i < 1U << vector.size(); ++i)
      part.push_back(tile[registerOf(number, i)]);
    return part;
  }

  void scatter(llvm::ArrayRef<llvm::Value *> part, unsigned number, Scalars &tile) const {
    for (auto [i, element] : llvm::enumerate(part))
      tile[registerOf(number, i)] = element;
  }

  GlobalAddress address(unsigned number) {
    GlobalAddress address =
        view ? addressInView(indexOf(number)) : GlobalAddress{pointers[registerOf(number, 0)]};
    if (!masks.empty())
      address.predicate = emitter.both(address.predicate, masks[registerOf(number, 0)]);
    return address;
  }

private:
  struct Dimension {
    uint32_t mask;
    llvm::Value *stride; ///< In bytes.
    llvm::Value *room;   ///< How far past the thread's first position the count is, or null.
  };

  unsigned registerOf(unsigned number, unsigned element) const {
    return extractBits(indexOf(number) | spreadBits(element, vector), registers);
  }

  void locateInView(const Layout &layout) {
    isCompact = view->hasAttr(wave::kCompactAttr);
    llvm::Type *type = isCompact ? builder.getInt32Ty() : builder.getInt64Ty();
    offset = llvm::ConstantInt::get(type, 0);
    for (auto [number, side] : llvm::enumerate(view.getType().getShape())) {
      Dimension dimension{dimensionMask(view.getType().getShape(), number)};
      llvm::Value *position = emitter.combineThreadBits(llvm::map_to_vector(
          layout.threads(), [&](uint32_t entry) { return extractBits(entry, dimension.mask); }));
      dimension.stride =
          builder.CreateMul(builder.CreateTrunc(emitter.scalar(view.getStrides()[number]), type),
                            llvm::ConstantInt::get(type, unit));
      offset = builder.CreateAdd(
          offset, builder.CreateMul(builder.CreateZExt(position, type), dimension.stride));
      mlir::Value count = view.getCounts()[number];
      if (constantValue(count) != side)
        dimension.room = builder.CreateNSWSub(emitter.scalar(count), position);
      dimensions.push_back(dimension);
    }
    base = emitter.scalar(view.getBase());
    if (!isCompact)
      base = builder.CreatePtrAdd(base, offset);
  }

  GlobalAddress addressInView(uint32_t index) {
    GlobalAddress address{base};
    llvm::Value *variable = llvm::ConstantInt::get(offset->getType(), 0);
    int64_t constant = 0;
    for (const Dimension &dimension : dimensions) {
      uint32_t position = extractBits(index, dimension.mask);
      if (auto *known = llvm::dyn_cast<llvm::ConstantInt>(dimension.stride))
        constant += known->getSExtValue() * position;
      else
        variable = builder.CreateAdd(
            variable, builder.CreateMul(dimension.stride,
                                        llvm::ConstantInt::get(offset->getType(), position)));
      if (dimension.room)
        address.predicate = emitter.both(
            address.predicate, builder.CreateICmpSGT(dimension.room, builder.getInt32(position)));
    }
    if (isCompact) {
      address.offset = builder.CreateAdd(offset, variable);
      address.constant = constant;
    } else {
      address.base =
          builder.CreatePtrAdd(builder.CreatePtrAdd(base, variable), builder.getInt64(constant));
    }
    return address;
  }

  Emitter &emitter;
  Builder &builder;
  uint32_t registers;
  BitList vector;
  unsigned unit = 0;
  Scalars pointers, masks;

  tile::ViewOp view;
  bool isCompact = false;
  llvm::Value *base = nullptr, *offset = nullptr;
  llvm::SmallVector<Dimension, 2> dimensions;
};

/// One thread makes each element's update. A scalar atomic acts for the whole program, so it also
/// orders the accesses of the other threads.
template <class Op>
void emitUpdate(Emitter &emitter, Op op, size_t maxVectorBits,
                llvm::function_ref<Scalars(Access &, unsigned, const GlobalAddress &)> update) {
  Layout layout = emitter.layoutOf(op.getType());
  bool releases =
      op.getOrdering() == tile::Ordering::Release || op.getOrdering() == tile::Ordering::AcqRel;
  if (layout.bits == 0 && releases)
    emitter.barrier(/*global=*/true);
  Access access(emitter, op, layout, maxVectorBits);
  llvm::Value *isOwner = emitter.isOwner(layout);
  Scalars old(layout.registers());
  for (unsigned number = 0; number < access.count(); ++number) {
    GlobalAddress address = access.address(number);
    address.predicate = emitter.both(address.predicate, isOwner);
    access.scatter(update(access, number, address), number, old);
  }
  if (op->hasAttr(wave::kOffsetAttr)) {
    auto scratch = [&] {
      return SharedTile(emitter, emitter.memoryOf(op), rowMajorOffsets(layout.bits), op.getType(),
                        layout);
    };
    emitter.when(isOwner, [&] { scratch().write(old); });
    emitter.barrier(/*global=*/true);
    old = scratch().read();
  }
  emitter.set(op, old);
}

} // namespace

void emitOp(Emitter &emitter, tile::LoadOp op) {
  Builder &builder = emitter.builder;
  Layout layout = emitter.layoutOf(op.getType());
  Access access(emitter, op, layout);
  Scalars other = op.getOther() ? emitter.get(op.getOther()) : Scalars();
  Scalars result(layout.registers());
  for (unsigned number = 0; number < access.count(); ++number) {
    GlobalAddress address = access.address(number);
    address.cache = op.getCache();
    address.isVolatile = op.getIsVolatile();
    llvm::Value *fill =
        other.empty() ? nullptr : pack(builder, access.gather(other, number), access.carrier());
    access.scatter(unpack(builder, emitter.isa->load(access.carrier(), address, fill),
                          registerType(op.getType(), builder.getContext())),
                   number, result);
  }
  emitter.set(op, result);
}

void emitOp(Emitter &emitter, tile::StoreOp op) {
  Layout layout = emitter.layoutOf(op.getValue().getType());
  Access access(emitter, op, layout);
  Scalars value = emitter.get(op.getValue());
  llvm::Value *isOwner = emitter.isOwner(layout);
  for (unsigned number = 0; number < access.count(); ++number) {
    GlobalAddress address = access.address(number);
    address.cache = op.getCache();
    address.predicate = emitter.both(address.predicate, isOwner);
    emitter.isa->store(pack(emitter.builder, access.gather(value, number), access.carrier()),
                       address);
  }
}

void emitOp(Emitter &emitter, wave::CopyAsyncOp op) {
  Layout layout = Layout::of(op.getLayout(), indexBits(op.getPointer().getType()));
  emitter.when(emitter.isOwner(layout), [&] {
    Access access(emitter, op, layout);
    SharedTile buffer(emitter, op.getBuffer(), layout);
    for (unsigned number = 0; number < access.count(); ++number)
      emitter.nvidia().copyAsync(buffer.address(access.indexOf(number)), access.address(number),
                                 access.bytes());
  });
}

void emitOp(Emitter &emitter, tile::AtomicOp op) {
  Scalars value = emitter.get(op.getValue());
  emitUpdate(emitter, op, llvm::Log2_32(atomicWidth(emitter.target, op)),
             [&](Access &access, unsigned number, const GlobalAddress &address) {
               return emitAtomic(emitter.builder, emitter.target, op, address.base,
                                 access.gather(value, number), address.predicate);
             });
}

void emitOp(Emitter &emitter, tile::CompareSwapOp op) {
  Scalars expected = emitter.get(op.getExpected()), value = emitter.get(op.getValue());
  emitUpdate(emitter, op, 0, [&](Access &, unsigned number, const GlobalAddress &address) {
    return Scalars{emitCompareSwap(emitter.builder, emitter.target, op, address.base,
                                   expected[number], value[number], address.predicate)};
  });
}

} // namespace nereid::codegen
