#include "compiler/layout/MatrixInstruction.h"

#include <llvm/Support/FormatVariadic.h>

namespace nereid {
namespace {

using enum MatrixBit::Axis;
using enum MatrixFamily;
using Bits = llvm::SmallVector<MatrixBit, 6>;

using Operand = MatrixFormat;
using enum MatrixFormat;

struct Rows : std::vector<MatrixInstruction> {
  void add(Operand lhs, Operand rhs, MatrixInstruction row) {
    row.lhsFormat = lhs;
    row.rhsFormat = rhs;
    push_back(std::move(row));
  }
};

constexpr Operand kScaledFormats[] = {E4M3, E5M2, E2M1};

/// Bits `first` up to but not including `last` of an axis.
Bits span(MatrixBit::Axis axis, unsigned first, unsigned last) {
  Bits bits;
  for (unsigned i = first; i < last; ++i)
    bits.push_back({axis, static_cast<uint8_t>(i)});
  return bits;
}

Bits operator+(Bits lhs, const Bits &rhs) {
  lhs.append(rhs);
  return lhs;
}

/// Calls `add` with each pair of fp8 types and the vendor's spellings of them.
void forEachFp8Pair(const char *e4m3, const char *e5m2,
                    llvm::function_ref<void(Operand, Operand, const char *, const char *)> add) {
  for (Operand lhs : {E4M3, E5M2})
    for (Operand rhs : {E4M3, E5M2})
      add(lhs, rhs, lhs == E4M3 ? e4m3 : e5m2, rhs == E4M3 ? e4m3 : e5m2);
}

/// PTX ISA, "Matrix Fragments for mma.m16n8k*" and "mma.m8n8k4 with .f64". A register holds
/// `2^word` elements that are neighbours along K.
MatrixInstruction mmaSync(unsigned m, unsigned k, unsigned word, llvm::StringRef types,
                          llvm::StringRef intrinsicTypes) {
  Bits inWord = span(K, 0, word);
  Bits inQuad = span(K, word, word + 2);
  Bits deeper = span(K, word + 2, llvm::Log2_32(k));
  Bits lower = span(M, 3, llvm::Log2_32(m));
  return {llvm::formatv("mma.sync.aligned.m{0}n8k{1}.row.col.{2}", m, k, types),
          llvm::formatv("llvm.nvvm.mma.m{0}n8k{1}.row.col.{2}", m, k, intrinsicTypes),
          m,
          8,
          k,
          {inQuad + span(M, 0, 3), inWord + lower + deeper},
          {inQuad + span(N, 0, 3), inWord + deeper},
          {span(N, 1, 3) + span(M, 0, 3), span(N, 0, 1) + lower}};
}

/// A slot of E2M1 holds both values of K0.
void dropPackedBit(Fragment &fragment, Operand format) {
  if (format == E2M1)
    llvm::erase_if(fragment.slots, [](MatrixBit bit) { return bit.axis == K && bit.index == 0; });
}

/// PTX ISA, "Block Scaling for mma.sync", with both thread selectors zero.
MatrixInstruction scaledMmaSync(Operand lhs, Operand rhs, unsigned block, Operand scale) {
  auto spell = [](Operand format) {
    return format == E2M1 ? "e2m1" : format == E4M3 ? "e4m3" : "e5m2";
  };
  bool isNarrow = lhs == E2M1 && rhs == E2M1;
  unsigned k = isNarrow ? 64 : 32;
  const char *kind = isNarrow ? "mxf4nvf4" : "mxf8f6f4";
  std::string types = llvm::formatv("f32.{0}.{1}.f32.{2}", spell(lhs), spell(rhs),
                                    scale == E8M0 ? "ue8m0" : "ue4m3");
  // Beside fp8, each E2M1 takes a byte. The instruction then spans one block, in which the order is
  // free, so a lane takes eight neighbours: one word of the packed operand.
  MatrixInstruction row = mmaSync(
      16, k, lhs == E2M1 || rhs == E2M1 ? 3 : 2,
      llvm::formatv("kind::{0}.block_scale.scale_vec::{1}X.{2}", kind, k / block, types).str(), "");
  row.intrinsic = llvm::formatv("llvm.nvvm.mma.block.scale.m16n8k{0}.row.col.{1}.scale.{2}x.{3}", k,
                                kind, k / block, types);
  // Its registers still alternate between the upper and the lower rows.
  if (!isNarrow && rhs == E2M1)
    row.lhs.slots = span(K, 0, 2) + span(M, 3, 4) + span(K, 2, 3);
  dropPackedBit(row.lhs, lhs);
  dropPackedBit(row.rhs, rhs);
  row.block = block;
  row.scaleFormat = scale;
  Bits blocks = span(K, llvm::Log2_32(block), llvm::Log2_32(k));
  row.lhsScale = {span(M, 3, 4) + Bits(1) + span(M, 0, 3), blocks};
  row.rhsScale = {Bits(2) + span(N, 0, 3), blocks};
  return row;
}

Rows nvidiaRows(MatrixFamily family) {
  Rows rows;
  rows.add(F16, F16, mmaSync(16, 16, 1, "f32.f16.f16.f32", "f32.f32"));
  rows.add(Bf16, Bf16, mmaSync(16, 16, 1, "f32.bf16.bf16.f32", "bf16"));
  rows.add(Tf32, Tf32, mmaSync(16, 8, 0, "f32.tf32.tf32.f32", "tf32"));
  rows.add(I8, I8, mmaSync(16, 32, 2, "s32.s8.s8.s32", "s8"));
  rows.add(F64, F64, mmaSync(8, 4, 0, "f64.f64.f64.f64", "f64"));
  if (family != Ampere)
    forEachFp8Pair("e4m3", "e5m2", [&](Operand lhs, Operand rhs, const char *a, const char *b) {
      std::string types = llvm::formatv("f32.{0}.{1}.f32", a, b);
      rows.add(lhs, rhs, mmaSync(16, 32, 2, types, types));
    });
  if (family == BlackwellRtx) {
    for (Operand lhs : kScaledFormats)
      for (Operand rhs : kScaledFormats)
        rows.add(lhs, rhs, scaledMmaSync(lhs, rhs, 32, E8M0));
    rows.add(E2M1, E2M1, scaledMmaSync(E2M1, E2M1, 16, E4M3));
  }
  return rows;
}

/// A square AMD instruction. `suffix` is as in assembly, with any modifiers after a space.
MatrixInstruction amdInstruction(llvm::StringRef kind, llvm::StringRef result, unsigned side,
                                 unsigned k, llvm::StringRef suffix) {
  std::string name = llvm::formatv("{0}_{1}_{2}x{2}x{3}{4}", kind, result, side, k, suffix);
  std::string intrinsic = llvm::StringRef(name).split(' ').first.str();
  llvm::replace(intrinsic, '_', '.');
  if (kind == "mfma" && suffix.contains("f8f6f4"))
    intrinsic.insert(kind.size(), ".scale");
  return {"v_" + name, "llvm.amdgcn." + intrinsic, side, side, k};
}

/// Gives each lane one run along K. Where the hardware numbers K otherwise it does so in both
/// operands alike, which only reorders the sum.
void spreadOperands(MatrixInstruction &row, const Bits &upperLanes, unsigned runBits) {
  unsigned side = llvm::Log2_32(row.m);
  row.lhs = {span(M, 0, side) + upperLanes, span(K, 0, runBits)};
  row.rhs = {span(N, 0, side) + upperLanes, span(K, 0, runBits)};
}

/// CDNA3 ISA, 7.1.4.1 "Input layout" and 7.1.4.2 "Output layout".
MatrixInstruction mfma(llvm::StringRef result, unsigned side, unsigned k, llvm::StringRef suffix) {
  constexpr unsigned kLaneBits = 6;
  MatrixInstruction row = amdInstruction("mfma", result, side, k, suffix);
  unsigned sideBits = llvm::Log2_32(side);
  unsigned upper = kLaneBits - sideBits;
  unsigned depth = llvm::Log2_32(k);
  spreadOperands(row, span(K, depth - upper, depth), depth - upper);
  unsigned run = result == "f64" ? 0 : 2;
  row.accumulator = {span(M, 0, sideBits) + span(N, run, run + upper),
                     span(N, 0, run) + span(N, run + upper, sideBits)};
  return row;
}

/// With scales the order of K matters. A lane's operand is runs of 16 bytes, and the lanes of a row
/// take neighbouring runs.
void spreadRuns(MatrixInstruction &row, Operand lhs, Operand rhs, unsigned laneBits) {
  unsigned side = llvm::Log2_32(row.m), upper = laneBits - side;
  auto spread = [&](MatrixBit::Axis axis, Operand format) -> Fragment {
    unsigned first = format == E2M1 ? 1 : 0, end = first + 4;
    return {span(axis, 0, side) + span(K, end, end + upper),
            span(K, first, end) + span(K, end + upper, llvm::Log2_32(row.k))};
  };
  row.lhs = spread(M, lhs);
  row.rhs = spread(N, rhs);
}

/// CDNA4 ISA, 7.2 "Block Scaled Matrices". Each lane gives the scale of one block of its row.
MatrixInstruction scaledMfma(Operand lhs, Operand rhs, unsigned side, unsigned k) {
  MatrixInstruction row = mfma("f32", side, k, "_f8f6f4");
  row.name = llvm::formatv("v_mfma_scale_f32_{0}x{0}x{1}_f8f6f4 cbsz:{2} blgp:{3}", side, k,
                           amdFormatCode(rhs), amdFormatCode(lhs));
  spreadRuns(row, lhs, rhs, 6);
  row.block = 32;
  row.scaleFormat = E8M0;
  Bits blocks = span(K, 5, llvm::Log2_32(k));
  row.lhsScale.lanes = span(M, 0, llvm::Log2_32(side)) + blocks;
  row.rhsScale.lanes = span(N, 0, llvm::Log2_32(side)) + blocks;
  return row;
}

Rows cdnaRows(MatrixFamily family) {
  Rows rows;
  // Each 32x32xK instruction has a 16x16x2K twin.
  auto add = [&](Operand lhs, Operand rhs, unsigned k, llvm::StringRef suffix) {
    llvm::StringRef result = lhs == I8 ? "i32" : "f32";
    rows.add(lhs, rhs, mfma(result, 32, k, suffix));
    rows.add(lhs, rhs, mfma(result, 16, 2 * k, suffix));
  };
  if (family == Cdna4) {
    add(F16, F16, 16, "_f16");
    add(Bf16, Bf16, 16, "_bf16");
    add(I8, I8, 32, "_i8");
    forEachFp8Pair("0", "1", [&](Operand lhs, Operand rhs, const char *a, const char *b) {
      add(lhs, rhs, 64, llvm::formatv("_f8f6f4 cbsz:{0} blgp:{1}", b, a).str());
    });
    for (Operand lhs : kScaledFormats) {
      for (Operand rhs : kScaledFormats) {
        rows.add(lhs, rhs, scaledMfma(lhs, rhs, 32, 64));
        rows.add(lhs, rhs, scaledMfma(lhs, rhs, 16, 128));
      }
    }
  }
  add(F16, F16, 8, "f16");
  add(Bf16, Bf16, 8, "bf16_1k");
  add(F32, F32, 2, "f32");
  rows.add(F64, F64, mfma("f64", 16, 4, "f64"));
  if (family == Cdna2) {
    add(I8, I8, 8, "i8");
    return rows;
  }
  add(I8, I8, 16, "_i8");
  forEachFp8Pair("_fp8", "_bf8", [&](Operand lhs, Operand rhs, const char *a, const char *b) {
    add(lhs, rhs, 16, std::string(b) + a);
  });
  if (family == Cdna3)
    add(Tf32, Tf32, 4, "_xf32");
  return rows;
}

/// RDNA ISA, "Wave Matrix Multiply Accumulate".
MatrixInstruction wmma(MatrixFamily family, llvm::StringRef result, llvm::StringRef suffix,
                       unsigned k = 16) {
  MatrixInstruction row = amdInstruction("wmma", result, 16, k, suffix);
  if (family == Rdna3) {
    spreadOperands(row, {MatrixBit{}}, 4);
    row.accumulator = {span(M, 0, 4) + span(N, 0, 1), span(N, 1, 4)};
  } else {
    unsigned depth = llvm::Log2_32(k);
    spreadOperands(row, span(K, depth - 1, depth), depth - 1);
    row.accumulator = {span(M, 0, 4) + span(N, 3, 4), span(N, 0, 3)};
  }
  return row;
}

Rows rdnaRows(MatrixFamily family) {
  Rows rows;
  rows.add(F16, F16, wmma(family, "f32", "_f16"));
  rows.add(Bf16, Bf16, wmma(family, "f32", "_bf16"));
  rows.add(I8, I8, wmma(family, "i32", "_iu8"));
  if (family == Rdna4)
    forEachFp8Pair("_fp8", "_bf8", [&](Operand lhs, Operand rhs, const char *a, const char *b) {
      rows.add(lhs, rhs, wmma(family, "f32", std::string(b) + a));
    });
  return rows;
}

/// The first 16 lanes each give all the scales of one row.
MatrixInstruction scaledWmma(Operand lhs, Operand rhs, unsigned block, Operand scale) {
  MatrixInstruction row = amdInstruction(
      block == 32 ? "wmma_scale" : "wmma_scale16", "f32", 16, 128,
      llvm::formatv("_f8f6f4 matrix_a_fmt:{0} matrix_b_fmt:{1}{2}", amdFormatCode(rhs),
                    amdFormatCode(lhs), scale == E4M3 ? " scale_fmt:2" : "")
          .str());
  row.accumulator = wmma(Cdna5, "f32", "").accumulator;
  spreadRuns(row, lhs, rhs, 5);
  row.block = block;
  row.scaleFormat = scale;
  Bits blocks = span(K, llvm::Log2_32(block), 7);
  row.lhsScale = {span(M, 0, 4) + Bits(1), blocks};
  row.rhsScale = {span(N, 0, 4) + Bits(1), blocks};
  return row;
}

Rows cdna5Rows() {
  Rows rows;
  rows.add(F16, F16, wmma(Cdna5, "f32", "_f16", 32));
  rows.add(Bf16, Bf16, wmma(Cdna5, "f32", "_bf16", 32));
  rows.add(F32, F32, wmma(Cdna5, "f32", "_f32", 4));
  rows.add(I8, I8, wmma(Cdna5, "i32", "_iu8", 64));
  forEachFp8Pair("_fp8", "_bf8", [&](Operand lhs, Operand rhs, const char *a, const char *b) {
    for (unsigned k : {128, 64})
      rows.add(lhs, rhs, wmma(Cdna5, "f32", std::string(b) + a, k));
  });
  for (unsigned block : {32, 16}) {
    for (Operand lhs : kScaledFormats)
      for (Operand rhs : kScaledFormats)
        rows.add(lhs, rhs, scaledWmma(lhs, rhs, block, E8M0));
    rows.add(E2M1, E2M1, scaledWmma(E2M1, E2M1, block, E4M3));
  }
  return rows;
}

const Rows &rowsOf(const Target &target) {
  // In the order of `MatrixFamily`.
  static const Rows kRows[] = {nvidiaRows(Ampere),    nvidiaRows(Ada),         nvidiaRows(Hopper),
                               cdnaRows(Cdna2),       cdnaRows(Cdna3),         cdnaRows(Cdna4),
                               rdnaRows(Rdna3),       rdnaRows(Rdna4),         cdna5Rows(),
                               nvidiaRows(Blackwell), nvidiaRows(BlackwellRtx)};
  return kRows[static_cast<unsigned>(target.matrix)];
}

Operand classify(const Target &target, mlir::Type type) {
  type = mlir::getElementTypeOrSelf(type);
  bool ocp = target.fp8 == Fp8Encoding::Ocp;
  if (ocp ? mlir::isa<mlir::Float8E4M3FNType>(type) : mlir::isa<mlir::Float8E4M3FNUZType>(type))
    return E4M3;
  if (ocp ? mlir::isa<mlir::Float8E5M2Type>(type) : mlir::isa<mlir::Float8E5M2FNUZType>(type))
    return E5M2;
  if (type.isF16())
    return F16;
  if (type.isBF16())
    return Bf16;
  if (type.isF32())
    return F32;
  if (type.isF64())
    return F64;
  return type.isInteger(8) ? I8 : Other;
}

} // namespace

llvm::SmallVector<const MatrixInstruction *>
findMatrixInstructions(const Target &target, mlir::Type lhs, mlir::Type rhs, bool tf32) {
  llvm::SmallVector<const MatrixInstruction *> found;
  auto collect = [&](Operand a, Operand b) {
    for (const MatrixInstruction &row : rowsOf(target))
      if (row.lhsFormat == a && row.rhsFormat == b && row.block == 0)
        found.push_back(&row);
  };
  if (tf32 && classify(target, lhs) == F32 && classify(target, rhs) == F32)
    collect(Tf32, Tf32);
  collect(classify(target, lhs), classify(target, rhs));
  return found;
}

llvm::SmallVector<const MatrixInstruction *> findScaledInstructions(const Target &target,
                                                                    mlir::Type lhs, mlir::Type rhs,
                                                                    mlir::Type scale,
                                                                    unsigned block) {
  auto formatOf = [&](mlir::Type type, Operand ofBytes) {
    Operand format = classify(target, type);
    return format == I8 ? ofBytes : format;
  };
  llvm::SmallVector<const MatrixInstruction *> found;
  for (const MatrixInstruction &row : rowsOf(target))
    if (target.has(ScaledProducts) && row.block == block && row.lhsFormat == formatOf(lhs, E2M1) &&
        row.rhsFormat == formatOf(rhs, E2M1) && row.scaleFormat == formatOf(scale, E8M0))
      found.push_back(&row);
  return found;
}

unsigned amdFormatCode(MatrixFormat format) { return format == E2M1 ? 4 : format == E5M2 ? 1 : 0; }

const MatrixInstruction *findMatrixInstruction(const Target &target, llvm::StringRef name) {
  for (const MatrixInstruction &row : rowsOf(target))
    if (row.name == name)
      return &row;
  return nullptr;
}

} // namespace nereid
