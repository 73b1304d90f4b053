// Recursive descent over Python 3.12's grammar.
#pragma once

#include "compiler/frontend/syntax/Ast.h"
#include "compiler/frontend/syntax/Lexer.h"

#include <llvm/ADT/SmallVector.h>

namespace nereid::frontend {

/// After the first error the parser sees only the end of the file, so each rule unwinds by itself
/// and still returns a node.
class Parser {
public:
  Parser(SyntaxTree &tree, std::vector<Token> tokens) : tree(tree), tokens(std::move(tokens)) {}

  Status parseFile();

private:
  using ExprList = llvm::SmallVector<const Expr *, 4>;
  using StmtList = llvm::SmallVector<const Stmt *, 8>;

  /// Counts one level of nesting for as long as it lives.
  class Nested {
  public:
    explicit Nested(Parser &parser);
    ~Nested() { --parser.depth; }

  private:
    Parser &parser;
  };

  const Token &peek(size_t ahead = 0) const {
    return error || next + ahead >= tokens.size() ? tokens.back() : tokens[next + ahead];
  }
  const Token &take();
  bool at(Token::Kind kind) const { return peek().kind == kind; }
  bool accept(llvm::StringRef symbol);
  bool accept(Token::Kind kind);
  void expect(llvm::StringRef symbol);
  llvm::StringRef expectName();
  void fail(Position position, const std::string &message);
  void failExpecting(const std::string &what);
  /// Skips one token, or a bracket with all that it holds.
  void skipBalanced();
  bool mentionsConstexpr(size_t firstToken) const;

  template <class T>
  T *create(T node) {
    return new (tree.arena.Allocate<T>()) T(node);
  }
  template <class T>
  llvm::ArrayRef<T> save(const llvm::SmallVectorImpl<T> &items) {
    return items.empty() ? llvm::ArrayRef<T>() : llvm::ArrayRef<T>(items).copy(tree.arena);
  }
  Exprs saveOne(const Expr *expr) { return save(ExprList{expr}); }
  Expr *makeExpr(Expr::Kind kind, Position position, Exprs operands = {},
                 llvm::StringRef text = "");
  Expr *makeOperation(Operator op, Position position, Exprs operands);
  Stmt *makeStmt(Stmt::Kind kind, Position position) {
    return create(Stmt{.kind = kind, .position = position});
  }

  // ParseExpression.cpp
  bool startsExpression() const;
  const Expr *parseCommaList(const Expr *(Parser::*parseItem)());
  const Expr *parseExpressions();
  const Expr *parseElement();
  const Expr *parseTarget();
  const Expr *parseExpression();
  const Expr *parseLambda();
  const Expr *parseLogical(Expr::Kind kind);
  const Expr *parseInversion();
  std::optional<Operator> acceptComparison();
  const Expr *parseBinary(int precedence = 1);
  const Expr *parseFactor();
  const Expr *parsePrimary();
  void parseArguments(ExprList &arguments);
  const Expr *parseIndex();
  const Expr *parseAtom();
  const Expr *parseNumberAtom();
  const Expr *parseStrings();
  void parseFormatted(ExprList &pieces);
  const Expr *parseDisplay(Expr::Kind kind, llvm::StringRef close);
  const Expr *parseBraceItem();
  bool startsComprehension() const { return peek().is("for") || peek().is("async"); }
  const Expr *parseComprehension(Expr::Kind kind, const Expr *element, bool isGenerator);
  llvm::ArrayRef<Parameter> parseParameters(llvm::StringRef close);
  const Expr *checkTarget(const Expr *target);

  // ParseStatement.cpp
  void parseStatement(StmtList &into);
  void parseSimpleLine(StmtList &into);
  Stmt *parseSimple();
  Stmt *parseAssignment();
  Stmt *parseImport();
  llvm::StringRef parseDottedName();
  Suite parseSuite();
  Stmt *parseCompound();
  Stmt *parseIf();
  Stmt *parseLoop();
  Stmt *parseWith();
  Stmt *parseTry();
  bool startsMatch() const;
  Stmt *parseMatch();
  Stmt *parseDefinition();
  Exprs takeWalruses();

  SyntaxTree &tree;
  std::vector<Token> tokens;
  size_t next = 0;
  unsigned depth = 0;
  FunctionDef *function = nullptr;
  ExprList walruses;
  std::optional<Error> error;
};

} // namespace nereid::frontend
