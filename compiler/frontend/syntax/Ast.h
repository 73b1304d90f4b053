// The syntax tree. Nodes live in an arena and never change once parsed.
#pragma once

#include "compiler/frontend/Operator.h"
#include "compiler/frontend/syntax/SourceFile.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Allocator.h>

namespace nereid::frontend {

struct Expr;
struct Stmt;
using Exprs = llvm::ArrayRef<const Expr *>;
using Suite = llvm::ArrayRef<const Stmt *>;

struct Parameter {
  enum class Kind : uint8_t { Positional, KeywordOnly, Rest, KeywordRest };
  Kind kind = Kind::Positional;
  bool isConstexpr = false;
  Position position;
  llvm::StringRef name;
  const Expr *annotation = nullptr;
  const Expr *defaultValue = nullptr;
};

/// A `def`, or a `lambda` whose body is one `return`.
struct FunctionDef {
  llvm::StringRef name;
  Position position;
  llvm::ArrayRef<Parameter> parameters;
  Suite body;
  bool returnsValue = false;
  bool isCoroutine = false; ///< It is `async`, or it yields.
};

/// Each kind lists its `operands`; those in brackets may be null.
struct Expr {
  enum class Kind : uint8_t {
    Name, ///< `text`
    None,
    Ellipsis,
    Bool,   ///< `integer`
    Int,    ///< `integer`
    Float,  ///< `real`
    String, ///< `text`
    Joined, ///< An f-string: its strings and fields.
    Field,  ///< value, [specifier]; `text` is the conversion.
    Tuple,
    List,
    Set,
    Dict,              ///< `Pair`s and `DoubleStarred`s.
    Pair,              ///< key, value
    ListComprehension, ///< element, then `ForClause`s and conditions. A generator has a `text`.
    SetComprehension,
    DictComprehension,
    ForClause,   ///< target, iterable
    Unary,       ///< `op`: operand
    Binary,      ///< `op`: left, right. Also a single comparison.
    Chain,       ///< Comparisons that share operands: `Binary`s.
    And,         ///< Two or more.
    Or,          ///< Two or more.
    Conditional, ///< condition, then, else
    Walrus,      ///< name, value
    Lambda,      ///< `function`
    Call,        ///< callee, arguments...
    Keyword,     ///< `text`: value
    Starred,
    DoubleStarred,
    Attribute,   ///< `text`: object
    Subscript,   ///< object, index
    Slice,       ///< [start], [stop], [step]
    Unsupported, ///< Valid Python that is never evaluated; `text` says what it is.
  };

  Kind kind;
  Operator op = Operator::Add;
  Position position;
  llvm::StringRef text;
  Exprs operands;
  union {
    WideInt integer = 0;
    double real;
    const FunctionDef *function;
  };

  const Expr &operator[](size_t index) const { return *operands[index]; }
};

/// One name of an import: `path as name`.
struct Alias {
  llvm::StringRef path;
  llvm::StringRef name;
  Position position;
  bool isRenamed = false;
};

struct Stmt {
  enum class Kind : uint8_t {
    Expression, ///< `value`
    Assign,     ///< `targets`, `value`
    Update,     ///< `targets[0] op= value`
    Declare,    ///< `targets[0]: extras[0] = [value]`; `isConstexpr`
    Delete,     ///< `targets`
    Return,     ///< [`value`]
    Raise,      ///< [`value`]
    Assert,     ///< `value`, and the message in `extras`
    Pass,
    Break,
    Continue,
    Global,     ///< `targets`
    Nonlocal,   ///< `targets`
    Import,     ///< `aliases`
    ImportFrom, ///< `name` with its leading dots, `aliases`
    If,         ///< `value`, `body`, `orElse`
    While,      ///< `value`, `body`, `orElse`
    For,        ///< `targets[0]`, `value`, `body`, `orElse`
    With,       ///< The managers in `extras`, `targets`, `body`
    Try,        ///< `body`, `handlers`, `orElse`, `finally`
    Handler,    ///< [`value`], `body`
    Match,      ///< `value`; `targets` and `body` hold the names and statements of all cases.
    Def,        ///< `name`, `function`, `decorators`
    Class,      ///< `name`, the bases in `extras`, `decorators`, `body`
  };

  Kind kind;
  Operator op = Operator::Add;
  bool isConstexpr = false;
  Position position;
  llvm::StringRef name;
  const Expr *value = nullptr;
  const FunctionDef *function = nullptr;
  Exprs targets;
  Exprs extras;
  Exprs decorators;
  Exprs walruses; ///< The names that `:=` assigns in its own expressions.
  llvm::ArrayRef<Alias> aliases;
  Suite body;
  Suite orElse;
  Suite handlers;
  Suite finally;
};

struct SyntaxTree {
  explicit SyntaxTree(SourceFile file) : file(std::move(file)) {}

  SourceFile file;
  llvm::BumpPtrAllocator arena;
  Suite body;
  /// The names in `global` statements.
  std::vector<const Expr *> reassignedGlobals;
};

Result<std::unique_ptr<SyntaxTree>> parse(Result<SourceFile> file);

/// Visits, in source order, the statements that run in the scope of `suite`.
void forEachStatement(Suite suite, llvm::function_ref<void(const Stmt &)> visit);
/// Visits every expression in `suite`, parents first, and those of nested functions too.
void forEachExpression(Suite suite, llvm::function_ref<void(const Expr &)> visit);
/// Visits the names that `suite` may bind or delete. A star import binds `*`. `withItems` adds the
/// `x` of `x[i] = v`.
void forEachWrittenName(Suite suite, llvm::function_ref<void(llvm::StringRef)> visit,
                        bool withItems = false);
/// The last name in `a.b.name` or `a.b.name(...)`.
llvm::StringRef lastNameOf(const Expr &expr);
/// The `a` of `a.b[i].c(...)`.
const Expr &rootOf(const Expr &expr);

} // namespace nereid::frontend
