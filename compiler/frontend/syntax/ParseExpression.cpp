#include "compiler/frontend/syntax/Literals.h"
#include "compiler/frontend/syntax/Parser.h"

#include <llvm/ADT/StringSet.h>

namespace nereid::frontend {
namespace {

using Kind = Expr::Kind;

struct BinaryRule {
  Operator op;
  int precedence;
};

constexpr BinaryRule kBinaryRules[] = {
    {Operator::Or, 1},  {Operator::Xor, 2},      {Operator::And, 3}, {Operator::Shl, 4},
    {Operator::Shr, 4}, {Operator::Add, 5},      {Operator::Sub, 5}, {Operator::Mul, 6},
    {Operator::Div, 6}, {Operator::FloorDiv, 6}, {Operator::Mod, 6}, {Operator::MatMul, 6}};

const BinaryRule *findBinaryRule(const Token &token) {
  if (token.kind != Token::Kind::Symbol || llvm::StringRef(",)]:=").contains(token.text[0]))
    return nullptr;
  for (const BinaryRule &rule : kBinaryRules)
    if (token.is(spellingOf(rule.op)))
      return &rule;
  return nullptr;
}

} // namespace

bool Parser::startsExpression() const {
  if (!at(Token::Kind::Symbol))
    return peek().kind <= Token::Kind::FormatStart;
  return llvm::is_contained(
      {"(", "[", "{", "-", "+", "~", "*", "...", "not", "lambda", "await", "None", "True", "False"},
      peek().text);
}

// item (',' item)* [','], which is a tuple if it has a comma
const Expr *Parser::parseCommaList(const Expr *(Parser::*parseItem)()) {
  Position start = peek().position;
  ExprList items{(this->*parseItem)()};
  if (!peek().is(","))
    return items[0];
  while (accept(",") &&
         (startsExpression() || (parseItem == &Parser::parseIndex && peek().is(":"))))
    items.push_back((this->*parseItem)());
  return makeExpr(Kind::Tuple, start, items);
}

// 'yield' ['from'] [elements] | elements
const Expr *Parser::parseExpressions() {
  Position start = peek().position;
  if (!accept("yield"))
    return parseCommaList(&Parser::parseElement);
  if (function)
    function->isCoroutine = true;
  if (accept("from") || startsExpression())
    parseCommaList(&Parser::parseElement);
  return makeExpr(Kind::Unsupported, start, {}, "'yield'");
}

// '*' binary | [NAME ':='] expression
const Expr *Parser::parseElement() {
  Position start = peek().position;
  if (accept("*"))
    return makeExpr(Kind::Starred, start, {parseExpression()});
  if (!at(Token::Kind::Name) || !peek(1).is(":="))
    return parseExpression();
  const Expr *name = parseAtom();
  take();
  walruses.push_back(name);
  return makeExpr(Kind::Walrus, start, {name, parseExpression()});
}

// ['*'] binary
const Expr *Parser::parseTarget() {
  Position start = peek().position;
  return checkTarget(accept("*") ? makeExpr(Kind::Starred, start, {parseBinary()}) : parseBinary());
}

const Expr *Parser::checkTarget(const Expr *target) {
  Kind kind = target->kind;
  if (kind == Kind::Tuple || kind == Kind::List || kind == Kind::Starred) {
    for (const Expr *part : target->operands)
      checkTarget(part);
  } else if (kind != Kind::Name && kind != Kind::Attribute && kind != Kind::Subscript) {
    fail(target->position, "cannot assign to this expression");
  }
  return target;
}

// lambda | disjunction ['if' disjunction 'else' expression]
const Expr *Parser::parseExpression() {
  Nested nested(*this);
  if (peek().is("lambda"))
    return parseLambda();
  const Expr *value = parseLogical(Kind::Or);
  Position position = peek().position;
  if (!accept("if"))
    return value;
  const Expr *condition = parseLogical(Kind::Or);
  expect("else");
  return makeExpr(Kind::Conditional, position, {condition, value, parseExpression()});
}

// 'lambda' parameters ':' expression
const Expr *Parser::parseLambda() {
  Position start = take().position;
  FunctionDef *lambda = create(FunctionDef{"<lambda>", start, parseParameters(":"), {}, true});
  FunctionDef *outer = std::exchange(function, lambda);
  Stmt *body = makeStmt(Stmt::Kind::Return, start);
  body->value = parseExpression();
  function = outer;
  lambda->body = save(StmtList{body});
  Expr *expr = makeExpr(Kind::Lambda, start);
  expr->function = lambda;
  return expr;
}

// parameter: '/' | '*' | ['*' | '**'] NAME [':' element] ['=' expression]
llvm::ArrayRef<Parameter> Parser::parseParameters(llvm::StringRef close) {
  llvm::SmallVector<Parameter, 8> parameters;
  Parameter::Kind plain = Parameter::Kind::Positional;
  do {
    if (peek().is(close) || accept("/"))
      continue;
    Parameter parameter{.kind = accept("**") ? Parameter::Kind::KeywordRest : plain};
    if (accept("*")) {
      plain = Parameter::Kind::KeywordOnly;
      parameter.kind = Parameter::Kind::Rest;
      if (peek().is(","))
        continue;
    }
    parameter.position = peek().position;
    parameter.name = expectName();
    if (close != ":" && accept(":")) {
      size_t first = next;
      parameter.annotation = parseElement();
      parameter.isConstexpr = mentionsConstexpr(first);
    }
    if (accept("="))
      parameter.defaultValue = parseExpression();
    parameters.push_back(parameter);
  } while (accept(","));
  if (!accept(close))
    failExpecting("',' or '" + close.str() + "'");

  llvm::StringSet<> names;
  for (const Parameter &parameter : parameters)
    if (!names.insert(parameter.name).second)
      fail(parameter.position, "there are two parameters named " + quote(parameter.name));
  return save(parameters);
}

// conjunction ('or' conjunction)*, or inversion ('and' inversion)*
const Expr *Parser::parseLogical(Kind kind) {
  auto parseOperand = [&] { return kind == Kind::Or ? parseLogical(Kind::And) : parseInversion(); };
  ExprList operands{parseOperand()};
  Position position = peek().position;
  while (accept(kind == Kind::Or ? "or" : "and"))
    operands.push_back(parseOperand());
  return operands.size() == 1 ? operands[0] : makeExpr(kind, position, operands);
}

// 'not' inversion | binary (comparison binary)*
const Expr *Parser::parseInversion() {
  Position position = peek().position;
  if (accept("not")) {
    Nested nested(*this);
    return makeOperation(Operator::Not, position, {parseInversion()});
  }
  const Expr *left = parseBinary();
  ExprList links;
  while (true) {
    position = peek().position;
    std::optional<Operator> op = acceptComparison();
    if (!op)
      break;
    const Expr *right = parseBinary();
    links.push_back(makeOperation(*op, position, {std::exchange(left, right), right}));
  }
  if (links.size() > 1)
    return makeExpr(Kind::Chain, links[1]->position, links);
  return links.empty() ? left : links[0];
}

std::optional<Operator> Parser::acceptComparison() {
  if (!at(Token::Kind::Symbol) || !llvm::StringRef("=!<>in").contains(peek().text[0]))
    return std::nullopt;
  if (accept("is"))
    return accept("not") ? Operator::IsNot : Operator::Is;
  if (peek(1).is("in") && accept("not") && accept("in"))
    return Operator::NotIn;
  for (Operator op : {Operator::Eq, Operator::Ne, Operator::Lt, Operator::Le, Operator::Gt,
                      Operator::Ge, Operator::In})
    if (accept(spellingOf(op)))
      return op;
  return std::nullopt;
}

const Expr *Parser::parseBinary(int precedence) {
  const Expr *left = parseFactor();
  while (const BinaryRule *rule = findBinaryRule(peek())) {
    if (rule->precedence < precedence)
      break;
    Position position = take().position;
    left = makeOperation(rule->op, position, {left, parseBinary(rule->precedence + 1)});
  }
  return left;
}

// ('-' | '+' | '~') factor | ['await'] primary ['**' factor]
const Expr *Parser::parseFactor() {
  Position position = peek().position;
  for (Operator op : {Operator::Negate, Operator::Plus, Operator::Invert}) {
    if (accept(spellingOf(op))) {
      Nested nested(*this);
      return makeOperation(op, position, {parseFactor()});
    }
  }
  const Expr *base = accept("await")
                         ? makeExpr(Kind::Unsupported, position, {parsePrimary()}, "'await'")
                         : parsePrimary();
  position = peek().position;
  if (!accept("**"))
    return base;
  Nested nested(*this);
  return makeOperation(Operator::Pow, position, {base, parseFactor()});
}

// atom ('.' NAME | '(' arguments ')' | '[' indices ']')*
const Expr *Parser::parsePrimary() {
  const Expr *value = parseAtom();
  // A call is placed at the start of `tl.load`, but at the `to` of `(a + b).to`.
  Position start = value->position;
  bool isDottedName = value->kind == Kind::Name;
  while (true) {
    Position position = peek().position;
    if (accept(".")) {
      position = peek().position;
      value = makeExpr(Kind::Attribute, position, {value}, expectName());
      continue;
    }
    if (accept("(")) {
      ExprList operands{value};
      parseArguments(operands);
      value = makeExpr(Kind::Call, isDottedName ? start : value->position, operands);
    } else if (accept("[")) {
      value = makeExpr(Kind::Subscript, position, {value, parseCommaList(&Parser::parseIndex)});
      expect("]");
    } else {
      return value;
    }
    isDottedName = false;
  }
}

// (NAME '=' expression | '**' expression | element [comprehension]) (',' ...)* [','] ')'
void Parser::parseArguments(ExprList &arguments) {
  bool hasKeyword = false;
  while (!peek().is(")")) {
    Position start = peek().position;
    if (at(Token::Kind::Name) && peek(1).is("=")) {
      llvm::StringRef name = take().text;
      take();
      arguments.push_back(makeExpr(Kind::Keyword, start, {parseExpression()}, name));
      hasKeyword = true;
    } else if (accept("**")) {
      arguments.push_back(makeExpr(Kind::DoubleStarred, start, {parseExpression()}));
    } else {
      const Expr *value = parseElement();
      if (hasKeyword && value->kind != Kind::Starred)
        fail(start, "a positional argument cannot follow a keyword argument");
      arguments.push_back(startsComprehension() ? parseComprehension(Kind::ListComprehension, value,
                                                                     /*isGenerator=*/true)
                                                : value);
    }
    if (!accept(","))
      break;
  }
  if (!accept(")"))
    failExpecting("',' or ')'");
}

// element | [expression] ':' [expression] [':' [expression]]
const Expr *Parser::parseIndex() {
  Position position = peek().position;
  const Expr *start = peek().is(":") ? nullptr : parseElement();
  if (!accept(":"))
    return start;
  const Expr *stop = startsExpression() ? parseExpression() : nullptr;
  const Expr *step = accept(":") && startsExpression() ? parseExpression() : nullptr;
  return makeExpr(Kind::Slice, position, {start, stop, step});
}

const Expr *Parser::parseAtom() {
  Position start = peek().position;
  if (at(Token::Kind::Name))
    return makeExpr(Kind::Name, start, {}, take().text);
  if (at(Token::Kind::Number))
    return parseNumberAtom();
  if (at(Token::Kind::String) || at(Token::Kind::Bytes) || at(Token::Kind::FormatStart))
    return parseStrings();
  if (peek().is("("))
    return parseDisplay(Kind::Tuple, ")");
  if (peek().is("["))
    return parseDisplay(Kind::List, "]");
  if (peek().is("{"))
    return parseDisplay(Kind::Dict, "}");
  if (peek().is("True") || peek().is("False")) {
    Expr *expr = makeExpr(Kind::Bool, start);
    expr->integer = take().is("True");
    return expr;
  }
  if (accept("..."))
    return makeExpr(Kind::Ellipsis, start);
  if (!accept("None"))
    failExpecting("an expression");
  return makeExpr(Kind::None, start);
}

const Expr *Parser::parseNumberAtom() {
  const Token &token = take();
  Number number = parseNumber(token.text);
  Expr *expr = makeExpr(Kind::Unsupported, token.position);
  if (number.kind == Number::Kind::Int) {
    expr->kind = Kind::Int;
    expr->integer = number.integer;
  } else if (number.kind == Number::Kind::Float) {
    expr->kind = Kind::Float;
    expr->real = number.real;
  } else {
    expr->text = number.kind == Number::Kind::Imaginary ? "a complex number"
                                                        : "an integer beyond the limit of 128 bits";
  }
  return expr;
}

// (STRING | BYTES | FORMAT_START formatted FORMAT_END)+
const Expr *Parser::parseStrings() {
  Position start = peek().position;
  ExprList pieces;
  while (true) {
    if (at(Token::Kind::String)) {
      pieces.push_back(makeExpr(Kind::String, start, {}, take().text));
    } else if (accept(Token::Kind::Bytes)) {
      pieces.push_back(makeExpr(Kind::Unsupported, start, {}, "a bytes literal"));
    } else if (accept(Token::Kind::FormatStart)) {
      parseFormatted(pieces);
      if (!accept(Token::Kind::FormatEnd))
        failExpecting("the end of the f-string");
    } else {
      return pieces.size() == 1 ? pieces[0] : makeExpr(Kind::Joined, start, pieces);
    }
  }
}

// (STRING | '{' expressions ['='] ['!' NAME] [':' formatted] '}')*
void Parser::parseFormatted(ExprList &pieces) {
  Nested nested(*this);
  while (at(Token::Kind::String) || peek().is("{")) {
    const Token &token = take();
    if (token.kind == Token::Kind::String) {
      pieces.push_back(makeExpr(Kind::String, token.position, {}, token.text));
      continue;
    }
    const Expr *value = parseExpressions();
    if (peek().is("="))
      pieces.push_back(makeExpr(Kind::String, token.position, {},
                                {token.text.end(), size_t(take().text.end() - token.text.end())}));
    llvm::StringRef conversion = accept("!") ? expectName() : "";
    const Expr *specifier = nullptr;
    if (accept(":")) {
      ExprList parts;
      parseFormatted(parts);
      specifier = makeExpr(Kind::Joined, token.position, parts);
    }
    expect("}");
    pieces.push_back(makeExpr(Kind::Field, token.position, {value, specifier}, conversion));
  }
}

// open [item (comprehension | (',' item)* [','])] close
const Expr *Parser::parseDisplay(Kind kind, llvm::StringRef close) {
  Position start = take().position;
  if (accept(close))
    return makeExpr(kind, start);
  bool isBraced = kind == Kind::Dict;
  auto parseItem = [&] { return isBraced ? parseBraceItem() : parseElement(); };
  auto isEntry = [](const Expr *item) {
    return item->kind == Kind::Pair || item->kind == Kind::DoubleStarred;
  };
  ExprList items{peek().is("yield") ? parseExpressions() : parseItem()};
  if (isBraced && !isEntry(items[0]))
    kind = Kind::Set;

  const Expr *result = items[0];
  if (startsComprehension()) {
    result = parseComprehension(kind == Kind::Dict  ? Kind::DictComprehension
                                : kind == Kind::Set ? Kind::SetComprehension
                                                    : Kind::ListComprehension,
                                items[0], /*isGenerator=*/kind == Kind::Tuple);
  } else if (kind != Kind::Tuple || peek().is(",")) {
    while (accept(",") && !peek().is(close)) {
      items.push_back(parseItem());
      if (isEntry(items.back()) != isEntry(items[0]))
        fail(items.back()->position, "a display cannot mix set items and dict entries");
    }
    result = makeExpr(kind, start, items);
  }
  if (!accept(close))
    failExpecting("',' or '" + close.str() + "'");
  return result;
}

// '**' binary | element [':' expression]
const Expr *Parser::parseBraceItem() {
  Position start = peek().position;
  if (accept("**"))
    return makeExpr(Kind::DoubleStarred, start, {parseExpression()});
  const Expr *key = parseElement();
  return accept(":") ? makeExpr(Kind::Pair, start, {key, parseExpression()}) : key;
}

// (['async'] 'for' targets 'in' disjunction ('if' disjunction)*)+
const Expr *Parser::parseComprehension(Kind kind, const Expr *element, bool isGenerator) {
  Nested nested(*this);
  if (element->kind == Kind::Starred || element->kind == Kind::DoubleStarred)
    fail(element->position, "a comprehension cannot unpack its element");
  ExprList operands{element};
  while (startsComprehension()) {
    Position start = peek().position;
    accept("async");
    expect("for");
    const Expr *target = parseCommaList(&Parser::parseTarget);
    expect("in");
    operands.push_back(makeExpr(Kind::ForClause, start, {target, parseLogical(Kind::Or)}));
    while (accept("if"))
      operands.push_back(parseLogical(Kind::Or));
  }
  Expr *result = makeExpr(kind, element->position, operands);
  result->text = isGenerator ? "generator" : "";
  return result;
}

} // namespace nereid::frontend
