// PTX ISA, "TensorCore 5th Generation Family Instructions".
#include "compiler/codegen/nvidia/Tcgen05.h"

#include "compiler/codegen/nvidia/Descriptors.h"
#include "compiler/codegen/nvidia/Ptx.h"
#include "compiler/codegen/scalar/Packing.h"

namespace nereid::codegen {
namespace {

using llvm::Value;

/// ptxas refuses an instruction whose operands do not fit the registers of the launch.
constexpr unsigned kMostWords = WarpGroup::kSpareRegisters;

/// How a placed tile falls into loads or stores of 16 lanes. The four threads of a quad hold
/// neighbouring cells (`16x128b`) or pairs of them (`16x256b`), and the same 8 rows further down.
struct Moves {
  struct Move {
    uint32_t index;
    BitList bits; ///< The register bits that it spans, in the order of its data.
    std::string shape;
  };

  /// Leaves out the columns from `columns` on.
  Moves(Emitter &emitter, Value *start, mlir::Type tile, unsigned columns)
      : layout(Layout::of(tile)) {
    uint32_t width = wave::tileOf(tile).getDimSize(1), step = 4 * layout.lanes[0];
    unsigned unit = tile::elementBytes(tile);
    BitList bits = bitsOf(layout.lanes[0] - 1);
    bits.push_back(llvm::countr_zero(8 * width));
    uint32_t widest = step;
    for (; widest < width && (widest & layout.registerMask()) != 0 &&
           (2 * unit << bits.size()) <= kMostWords * sizeof(uint32_t);
         widest *= 2)
      bits.push_back(llvm::countr_zero(widest));

    uint32_t others = layout.registerMask() & ~maskOf(bits);
    for (unsigned number = 0; number < 1U << llvm::popcount(others); ++number) {
      Move move{depositBits(number, others), bits};
      uint32_t left = std::min(widest, columns - std::min(columns, move.index % width));
      for (uint32_t own = widest; left > 0; own /= 2, move.bits.pop_back()) {
        if (own > left)
          continue;
        move.shape = ".16x" + std::to_string(step * unit * 8) + "b.x" + std::to_string(own / step);
        all.push_back(move);
        move.index += own;
        left -= own;
      }
    }
    llvm::SmallVector<uint32_t> threads(layout.lanes.size());
    for (uint32_t entry : layout.waves)
      threads.push_back(cellOf(tile, entry));
    address = emitter.builder.CreateAdd(
        start, emitter.combineThreadBits(threads, emitter.firstThreadOfWave()));
  }

  llvm::SmallVector<unsigned> registersOf(const Move &move) const {
    return llvm::map_to_vector(llvm::seq(1U << move.bits.size()), [&](unsigned slot) {
      return extractBits(move.index | spreadBits(slot, move.bits), layout.registerMask());
    });
  }

  Layout layout;
  llvm::SmallVector<Move, 0> all;
  Value *address; ///< Of this wave's part.
};

/// True in the waves that hold the first copy of a tile, apart from the lowest `kept` bits of their
/// number; null if all do.
Value *isFirstCopy(Emitter &emitter, const Layout &layout, unsigned kept) {
  uint32_t copies = layout.copyMask() & ~0U << (layout.lanes.size() + kept);
  Builder &builder = emitter.builder;
  return copies == 0 ? nullptr
                     : builder.CreateIsNull(builder.CreateAnd(emitter.firstThreadOfWave(), copies));
}

mlir::Type elementOf(mlir::Value operand) {
  return wave::tileOf(operand.getType()).getElementType();
}

bool areBothPacked(const TensorProduct &work) {
  return elementOf(work.lhs).isInteger() && elementOf(work.rhs).isInteger();
}

std::string kindOf(const TensorProduct &work) {
  mlir::Type type = elementOf(work.lhs);
  if (work.scales.empty())
    return type.isInteger()                     ? "i8"
           : type.isF32()                       ? "tf32"
           : type.getIntOrFloatBitWidth() == 16 ? "f16"
                                                : "f8f6f4";
  unsigned block = 1U << work.product.coarse(Role::LhsScale);
  std::string kind = !areBothPacked(work) ? "mxf8f6f4" : block == 32 ? "mxf4" : "mxf4nvf4";
  return kind + ".block_scale.block" + std::to_string(block);
}

/// "Instruction descriptor": the fields that all instructions of a product share.
uint32_t describeTypes(const TensorProduct &work, bool lhsTransposed, bool rhsTransposed) {
  auto codeOf = [&](mlir::Type type) -> uint32_t {
    // Bytes are signed integers, or with scales E2M1, whose code depends on the kind.
    if (type.isInteger())
      return areBothPacked(work) ? 1 : 5;
    return type.isF32() ? 2 : mlir::isa<mlir::BFloat16Type, mlir::Float8E5M2Type>(type) ? 1 : 0;
  };
  uint32_t fields = codeOf(elementOf(work.lhs)) << 7 | codeOf(elementOf(work.rhs)) << 10 |
                    (lhsTransposed ? 1U << 15 : 0) | (rhsTransposed ? 1U << 16 : 0);
  if (work.scales.empty())
    return fields | (elementOf(work.lhs).isInteger() ? 2 : 1) << 4;
  return fields | (elementOf(work.scales[0]).isInteger() ? 1U << 23 : 0);
}

} // namespace

void Tcgen05::allocate(Value *shared, unsigned columns) {
  Ptx(builder, "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32")
      .address(shared)
      .literal(llvm::Twine(columns))
      .convergent()
      .emit();
  Ptx(builder, "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned").convergent().emit();
}

void Tcgen05::deallocate(Value *address, unsigned columns) {
  Ptx(builder, "tcgen05.dealloc.cta_group::1.sync.aligned.b32")
      .inputs(address)
      .literal(llvm::Twine(columns))
      .convergent()
      .emit();
}

void Tcgen05::fenceBeforeSync() { Ptx(builder, "tcgen05.fence::before_thread_sync").emit(); }

void Tcgen05::fenceAfterSync() { Ptx(builder, "tcgen05.fence::after_thread_sync").emit(); }

Scalars Tcgen05::read(Emitter &emitter, Value *address, mlir::Type tile, unsigned columns) {
  Moves moves(emitter, address, tile, columns);
  llvm::Type *type = registerType(tile, builder.getContext());
  Scalars pending;
  llvm::SmallVector<unsigned> numbers;
  for (const Moves::Move &move : moves.all) {
    llvm::append_range(numbers, moves.registersOf(move));
    pending.append(Ptx(builder, "tcgen05.ld.sync.aligned" + move.shape + ".b32")
                       .results(type, 1U << move.bits.size())
                       .address(moves.address, cellOf(tile, move.index))
                       .convergent()
                       .emit());
  }
  Scalars elements(moves.layout.registers(), llvm::Constant::getNullValue(type));
  for (auto [number, element] : llvm::zip(
           numbers, Ptx(builder, "tcgen05.wait::ld.sync.aligned").tie(pending).convergent().emit()))
    elements[number] = element;
  return elements;
}

void Tcgen05::write(Emitter &emitter, Value *address, mlir::Value tile) {
  Moves moves(emitter, address, tile.getType(), ~0U);
  Scalars elements = emitter.get(tile);
  emitter.when(isFirstCopy(emitter, moves.layout, 0), [&] {
    for (const Moves::Move &move : moves.all) {
      Scalars data;
      for (unsigned number : moves.registersOf(move))
        data.push_back(elements[number]);
      Ptx(builder, "tcgen05.st.sync.aligned" + move.shape + ".b32")
          .address(moves.address, cellOf(tile.getType(), move.index))
          .inputs(tile::elementBytes(tile.getType()) < sizeof(uint32_t) ? packWords(builder, data)
                                                                        : data)
          .convergent()
          .emit();
    }
  });
}

void Tcgen05::writeScales(Emitter &emitter, Value *address, mlir::Value tile,
                          const ScaleCells &cells) {
  Layout layout = Layout::of(tile.getType());
  Scalars elements = emitter.get(tile);
  Value *quarter =
      builder.CreateShl(builder.CreateAnd(emitter.firstThreadOfWave(), TensorCells::kLanes - 1),
                        TensorCells::kLaneShift);
  address = builder.CreateAdd(address, quarter);
  constexpr unsigned kRows = ScaleCells::kRows * ScaleCells::kColumnStep;
  emitter.when(isFirstCopy(emitter, layout, llvm::Log2_32(WarpGroup::kWaves)), [&] {
    for (unsigned block = 0; block < cells.blocks; block += ScaleCells::kBlocks) {
      for (unsigned first = 0; first < cells.rows; first += kRows) {
        Scalars bytes;
        for (unsigned row = first; row < first + kRows; row += ScaleCells::kRows)
          for (unsigned next = 0; next < ScaleCells::kBlocks; ++next)
            bytes.push_back(
                elements[extractBits(cells.index(row, block + next), layout.registerMask())]);
        Ptx(builder, "tcgen05.st.sync.aligned.32x32b.x4.b32")
            .address(address, cells.column(first, block))
            .inputs(packWords(builder, bytes))
            .convergent()
            .emit();
      }
    }
  });
}

void Tcgen05::waitWrites() { Ptx(builder, "tcgen05.wait::st.sync.aligned").convergent().emit(); }

/// Each copy takes 32 lines of 16 bytes, with no swizzle.
void Tcgen05::copyScales(Emitter &emitter, Value *address, mlir::Value buffer,
                         const ScaleCells &cells) {
  constexpr uint64_t kEightLines = uint64_t{8} << 32;
  Value *start =
      builder.CreateLShr(builder.CreatePtrToInt(emitter.scalar(buffer), builder.getInt32Ty()), 4);
  for (unsigned column = 0; column < cells.columns(); column += ScaleCells::kColumnStep) {
    Value *low = builder.CreateAdd(
        start, builder.getInt32(column / ScaleCells::kColumnStep * ScaleCells::kRows));
    Ptx(builder, "tcgen05.cp.cta_group::1.32x128b.warpx4")
        .address(address, cells.first + column)
        .inputs(builder.CreateOr(builder.CreateZExt(low, builder.getInt64Ty()),
                                 kTensorDescriptor | kEightLines))
        .emit();
  }
}

void Tcgen05::issue(Emitter &emitter, const TensorProduct &work) {
  const Product &product = work.product;
  llvm::SmallVector<ScaleCells, 2> scales;
  for (auto [role, scale] : llvm::zip(kScaleRoles, work.scales))
    if (const ScaleCells &cells = scales.emplace_back(product, role); !tile::isTile(scale))
      copyScales(emitter, work.scaleCells, scale, cells);
  Descriptors rhs(emitter, product, Role::Rhs, work.rhs);
  std::optional<Descriptors> lhs;
  if (!tile::isTile(work.lhs))
    lhs.emplace(emitter, product, Role::Lhs, work.lhs);
  uint32_t types = describeTypes(work, lhs && lhs->isTransposed, rhs.isTransposed);
  std::string opcode = "tcgen05.mma.cta_group::1.kind::" + kindOf(work);

  unsigned rows = std::min(1U << product.m, TensorCells::kLanes);
  auto multiply = [&](unsigned row, unsigned column, unsigned step) {
    uint32_t index = product.index(Role::Result, 0, row, column, 0);
    uint32_t depth = depositBits(step, product.stepMask());
    uint32_t block = depth >> product.coarse(Role::LhsScale);
    uint32_t byte = scales.empty() ? 0 : block % ScaleCells::kBlocks;
    uint32_t width = std::min(work.columns - column, WarpGroup::kMaxColumns);
    Ptx ptx(builder, opcode);
    ptx.address(work.sum, cellOf(work.result, index));
    if (lhs)
      ptx.inputs(lhs->at(index, depth));
    else
      ptx.address(work.operand,
                  cellOf(work.lhs.getType(), product.operandIndex(Role::Lhs, index, depth)));
    ptx.inputs(rhs.at(index, depth))
        .inputs(
            builder.getInt32(types | width / 8 << 17 | rows / 16 << 24 | byte << 4 | byte << 29));
    for (const ScaleCells &cells : scales)
      ptx.address(work.scaleCells, cells.first + cells.column(cells.isLeft ? row : column, block));
    ptx.inputs(step == 0 ? work.adds : builder.getTrue()).emit();
  };
  for (unsigned step = 0; step < work.steps; ++step)
    for (unsigned row = 0; row < 1U << product.m; row += rows)
      for (unsigned column = 0; column < work.columns; column += WarpGroup::kMaxColumns)
        multiply(row, column, step);
}

void Tcgen05::arriveAfterProducts(Value *barrier) {
  Ptx(builder, "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64")
      .address(barrier)
      .emit();
}

} // namespace nereid::codegen
