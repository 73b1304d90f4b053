#include "compiler/frontend/syntax/Parser.h"

#include "compiler/frontend/Limits.h"

namespace nereid::frontend {
namespace {

std::string describe(const Token &token) {
  switch (token.kind) {
  case Token::Kind::Name:
  case Token::Kind::Symbol:
  case Token::Kind::Number:
    return "'" + token.text.take_front(40).str() + "'";
  case Token::Kind::Newline:
    return "the end of the line";
  case Token::Kind::Indent:
    return "an indented line";
  case Token::Kind::Dedent:
    return "the end of the block";
  case Token::Kind::End:
    return "the end of the file";
  default:
    return "a string";
  }
}

} // namespace

Parser::Nested::Nested(Parser &parser) : parser(parser) {
  if (++parser.depth > kMaxNesting || isStackLow())
    parser.fail(parser.peek().position,
                "the code is nested more deeply than the limit of " + std::to_string(kMaxNesting));
}

const Token &Parser::take() {
  const Token &token = peek();
  ++next;
  return token;
}

bool Parser::accept(llvm::StringRef symbol) {
  if (!peek().is(symbol))
    return false;
  ++next;
  return true;
}

bool Parser::accept(Token::Kind kind) {
  if (!at(kind))
    return false;
  ++next;
  return true;
}

void Parser::expect(llvm::StringRef symbol) {
  if (!accept(symbol))
    failExpecting("'" + symbol.str() + "'");
}

llvm::StringRef Parser::expectName() {
  if (!at(Token::Kind::Name))
    failExpecting("a name");
  return take().text;
}

void Parser::fail(Position position, const std::string &message) {
  if (!error)
    error = Error(tree.file.render(position, Severity::Error, message));
}

void Parser::failExpecting(const std::string &what) {
  fail(peek().position, "expected " + what + ", found " + describe(peek()));
}

void Parser::skipBalanced() {
  int open = 0;
  do {
    const Token &token = take();
    open += token.is("(") || token.is("[") || token.is("{");
    open -= token.is(")") || token.is("]") || token.is("}");
  } while (open > 0);
}

bool Parser::mentionsConstexpr(size_t firstToken) const {
  for (size_t index = firstToken; index < std::min(next, tokens.size()); ++index)
    if (tokens[index].text.contains("constexpr"))
      return true;
  return false;
}

Expr *Parser::makeExpr(Expr::Kind kind, Position position, Exprs operands, llvm::StringRef text) {
  return create(Expr{.kind = kind,
                     .position = position,
                     .text = text,
                     .operands = operands.empty() ? Exprs() : operands.copy(tree.arena)});
}

Expr *Parser::makeOperation(Operator op, Position position, Exprs operands) {
  Expr *expr =
      makeExpr(operands.size() == 1 ? Expr::Kind::Unary : Expr::Kind::Binary, position, operands);
  expr->op = op;
  return expr;
}

Status Parser::parseFile() {
  StmtList body;
  while (!at(Token::Kind::End))
    parseStatement(body);
  tree.body = save(body);
  return error ? Status(*error) : Status();
}

Result<std::unique_ptr<SyntaxTree>> parse(Result<SourceFile> file) {
  if (!file)
    return file.error();
  auto tree = std::make_unique<SyntaxTree>(std::move(*file));
  Result<std::vector<Token>> tokens = tokenize(tree->file, tree->arena);
  if (!tokens)
    return tokens.error();
  if (Status status = Parser(*tree, std::move(*tokens)).parseFile(); !status)
    return status.error();
  return tree;
}

} // namespace nereid::frontend
