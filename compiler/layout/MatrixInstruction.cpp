#include "compiler/layout/MatrixInstruction.h"

#include <llvm/Support/FormatVariadic.h>

namespace nereid {
namespace {

using enum MatrixBit::Axis;
using enum MatrixFamily;
using Bits = llvm::SmallVector<MatrixBit, 6>;

enum class Operand : uint8_t { Other, F16, Bf16, Tf32, F32, F64, I8, E4M3, E5M2 };
using enum Operand;

struct Row {
  Operand lhs, rhs;
  MatrixInstruction instruction;
};
using Rows = std::vector<Row>;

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

Rows nvidiaRows(MatrixFamily family) {
  Rows rows = {{F16, F16, mmaSync(16, 16, 1, "f32.f16.f16.f32", "f32.f32")},
               {Bf16, Bf16, mmaSync(16, 16, 1, "f32.bf16.bf16.f32", "bf16")},
               {Tf32, Tf32, mmaSync(16, 8, 0, "f32.tf32.tf32.f32", "tf32")},
               {I8, I8, mmaSync(16, 32, 2, "s32.s8.s8.s32", "s8")},
               {F64, F64, mmaSync(8, 4, 0, "f64.f64.f64.f64", "f64")}};
  if (family != Ampere)
    forEachFp8Pair("e4m3", "e5m2", [&](Operand lhs, Operand rhs, const char *a, const char *b) {
      std::string types = llvm::formatv("f32.{0}.{1}.f32", a, b);
      rows.push_back({lhs, rhs, mmaSync(16, 32, 2, types, types)});
    });
  return rows;
}

/// A square AMD instruction. `suffix` is as in assembly, with any modifiers after a space.
MatrixInstruction amdInstruction(llvm::StringRef kind, llvm::StringRef result, unsigned side,
                                 unsigned k, llvm::StringRef suffix) {
  std::string name = llvm::formatv("{0}_{1}_{2}x{2}x{3}{4}", kind, result, side, k, suffix);
  std::string intrinsic = llvm::StringRef(name).split(' ').first.str();
  llvm::replace(intrinsic, '_', '.');
  if (suffix.contains("f8f6f4"))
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

Rows cdnaRows(MatrixFamily family) {
  Rows rows;
  // Each 32x32xK instruction has a 16x16x2K twin.
  auto add = [&](Operand lhs, Operand rhs, unsigned k, llvm::StringRef suffix) {
    llvm::StringRef result = lhs == I8 ? "i32" : "f32";
    rows.push_back({lhs, rhs, mfma(result, 32, k, suffix)});
    rows.push_back({lhs, rhs, mfma(result, 16, 2 * k, suffix)});
  };
  if (family == Cdna4) {
    add(F16, F16, 16, "_f16");
    add(Bf16, Bf16, 16, "_bf16");
    add(I8, I8, 32, "_i8");
    forEachFp8Pair("0", "1", [&](Operand lhs, Operand rhs, const char *a, const char *b) {
      add(lhs, rhs, 64, llvm::formatv("_f8f6f4 cbsz:{0} blgp:{1}", b, a).str());
    });
  }
  add(F16, F16, 8, "f16");
  add(Bf16, Bf16, 8, "bf16_1k");
  add(F32, F32, 2, "f32");
  rows.push_back({F64, F64, mfma("f64", 16, 4, "f64")});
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
MatrixInstruction wmma(MatrixFamily family, llvm::StringRef result, llvm::StringRef suffix) {
  MatrixInstruction row = amdInstruction("wmma", result, 16, 16, suffix);
  if (family == Rdna3) {
    spreadOperands(row, {MatrixBit{}}, 4);
    row.accumulator = {span(M, 0, 4) + span(N, 0, 1), span(N, 1, 4)};
  } else {
    spreadOperands(row, span(K, 3, 4), 3);
    row.accumulator = {span(M, 0, 4) + span(N, 3, 4), span(N, 0, 3)};
  }
  return row;
}

Rows rdnaRows(MatrixFamily family) {
  Rows rows = {{F16, F16, wmma(family, "f32", "_f16")},
               {Bf16, Bf16, wmma(family, "f32", "_bf16")},
               {I8, I8, wmma(family, "i32", "_iu8")}};
  if (family == Rdna4)
    forEachFp8Pair("_fp8", "_bf8", [&](Operand lhs, Operand rhs, const char *a, const char *b) {
      rows.push_back({lhs, rhs, wmma(family, "f32", std::string(b) + a)});
    });
  return rows;
}

const Rows &rowsOf(const Target &target) {
  // In the order of `MatrixFamily`.
  static const Rows kRows[] = {nvidiaRows(Ampere), nvidiaRows(Ada), nvidiaRows(Hopper),
                               cdnaRows(Cdna2),    cdnaRows(Cdna3), cdnaRows(Cdna4),
                               rdnaRows(Rdna3),    rdnaRows(Rdna4)};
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
    for (const Row &row : rowsOf(target))
      if (row.lhs == a && row.rhs == b)
        found.push_back(&row.instruction);
  };
  if (tf32 && classify(target, lhs) == F32 && classify(target, rhs) == F32)
    collect(Tf32, Tf32);
  collect(classify(target, lhs), classify(target, rhs));
  return found;
}

const MatrixInstruction *findMatrixInstruction(const Target &target, llvm::StringRef name) {
  for (const Row &row : rowsOf(target))
    if (row.instruction.name == name)
      return &row.instruction;
  return nullptr;
}

} // namespace nereid
