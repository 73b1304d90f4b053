// Python 3.12's tokens.
#pragma once

#include "compiler/frontend/syntax/SourceFile.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Allocator.h>

namespace nereid::frontend {

struct Token {
  enum class Kind : uint8_t {
    Name,
    Symbol, ///< A keyword, an operator or a delimiter.
    Number,
    String, ///< `text` has its escapes resolved. Also the literal pieces of an f-string.
    Bytes,
    /// An f-string is its pieces and fields between these two (PEP 701).
    FormatStart,
    FormatEnd,
    Newline,
    Indent,
    Dedent,
    End,
  };

  Kind kind;
  Position position;
  llvm::StringRef text;

  bool is(llvm::StringRef symbol) const { return kind == Kind::Symbol && text == symbol; }
};

/// The tokens end with `End`, and their brackets are balanced. They point into `file` and
/// `strings`.
Result<std::vector<Token>> tokenize(const SourceFile &file, llvm::BumpPtrAllocator &strings);

} // namespace nereid::frontend
