// Where a tile's elements go in shared memory, and which instruction moves them best.
#pragma once

#include "compiler/layout/Layout.h"
#include "runtime/Target.h"

namespace nereid {

/// What each index bit contributes, by XOR, to an element's offset; see `wave::BufferType`.
using SharedOffsets = llvm::SmallVector<uint32_t, 16>;

/// The widest access of one lane, in global and in shared memory.
inline constexpr unsigned kVectorBytes = 16;
/// The features that `planSharedAccess` can use to read.
inline constexpr uint32_t kReadForms = MatrixLoad | TransposingRead;
/// The features with which a loop can fill a ring in shared memory.
inline constexpr uint64_t kCopyForms = AsyncCopy | DirectToShared | AsyncToShared;
/// The widest row that the copy engine and `wgmma` swizzle.
inline constexpr unsigned kPanelBytes = 128;

uint32_t offsetOf(llvm::ArrayRef<uint32_t> offsets, uint32_t index);
/// Where an offset lands in a buffer with this pitch, or with 0 for none: 130 is at 146 with 72.
uint32_t padded(uint32_t offset, unsigned pitch);

/// The hardware's swizzle: panels of rows up to 128 bytes wide, in which the number of each
/// 128-byte line is XORed into the number of the 16-byte chunk.
SharedOffsets panelOffsets(uint32_t innerMask, uint32_t outerMask, unsigned elementBytes);

/// Makes `chunk` the lowest address bits, and spreads over the banks the lanes that each side
/// serves together. `preferred` is as in `planSharedAccess`, for the reader.
SharedOffsets swizzledOffsets(const Target &target, unsigned elementBytes,
                              llvm::ArrayRef<int32_t> chunk, const Layout &writer,
                              const Layout &reader, llvm::ArrayRef<int32_t> preferred = {});

/// The swizzle under which `writer` and `reader` need the fewest instructions.
SharedOffsets exchangeOffsets(const Target &target, unsigned elementBytes, const Layout &writer,
                              const Layout &reader);

/// One instruction's share of a move between registers and shared memory.
struct SharedAccess {
  enum class Kind : uint8_t { Vector, Matrix, TransposedMatrix, TransposedRun };
  Kind kind = Kind::Vector;
  /// The register bits that it moves, in the order of its data.
  BitList bits;
  /// The index of the element whose address each thread supplies, as in `Layout::threads`.
  llvm::SmallVector<uint32_t> addressing;
};

/// `forms` are the features that may be used: `MatrixLoad`, `MatrixStore` or `TransposingRead`.
/// `preferred` lists register bits that the data's user wants side by side in one word.
SharedAccess planSharedAccess(const Layout &layout, llvm::ArrayRef<uint32_t> offsets,
                              unsigned elementBytes, uint32_t forms,
                              llvm::ArrayRef<int32_t> preferred = {});

/// How many times as long one instruction takes because its lanes meet in a bank; 1 if they do not.
unsigned bankConflicts(const Target &target, const SharedAccess &access,
                       llvm::ArrayRef<uint32_t> offsets, unsigned elementBytes, bool writes,
                       unsigned pitch = 0);

} // namespace nereid
