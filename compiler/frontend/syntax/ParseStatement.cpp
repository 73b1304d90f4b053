#include "compiler/frontend/syntax/Parser.h"

namespace nereid::frontend {

using Kind = Stmt::Kind;

Exprs Parser::takeWalruses() { return save(std::exchange(walruses, {})); }

void Parser::parseStatement(StmtList &into) {
  if (at(Token::Kind::Indent))
    return fail(peek().position, "this line is indented, but no block begins here");
  if (Stmt *compound = parseCompound())
    into.push_back(compound);
  else
    parseSimpleLine(into);
}

// simple (';' simple)* [';'] NEWLINE
void Parser::parseSimpleLine(StmtList &into) {
  do {
    Stmt *stmt = parseSimple();
    stmt->walruses = takeWalruses();
    into.push_back(stmt);
  } while (accept(";") && !at(Token::Kind::Newline));
  if (!accept(Token::Kind::Newline))
    failExpecting("the end of the statement");
}

Stmt *Parser::parseSimple() {
  if (peek().is("import") || peek().is("from"))
    return parseImport();
  if (at(Token::Kind::Name) && (peek().text != "type" || peek(1).kind != Token::Kind::Name))
    return parseAssignment();
  Position start = peek().position;
  for (auto [word, kind] :
       {std::pair{"pass", Kind::Pass}, {"break", Kind::Break}, {"continue", Kind::Continue}})
    if (accept(word))
      return makeStmt(kind, start);

  Stmt stmt{.position = start};
  if (accept(Token::Kind::Name)) {
    // 'type' NAME [type_parameters] '=' expression
    stmt.kind = Kind::Assign;
    stmt.targets = saveOne(parseAtom());
    if (peek().is("["))
      skipBalanced();
    expect("=");
    stmt.value = makeExpr(Expr::Kind::Unsupported, start, {parseExpression()}, "a type alias");
  } else if (accept("return")) {
    stmt.kind = Kind::Return;
    stmt.value = startsExpression() ? parseExpressions() : nullptr;
    if (!function)
      fail(start, "'return' is outside a function");
    else if (stmt.value && stmt.value->kind != Expr::Kind::None)
      function->returnsValue = true;
  } else if (accept("raise")) {
    stmt.kind = Kind::Raise;
    stmt.value = startsExpression() ? parseExpression() : nullptr;
    if (accept("from"))
      parseExpression();
  } else if (accept("assert")) {
    stmt.kind = Kind::Assert;
    stmt.value = parseExpression();
    if (accept(","))
      stmt.extras = saveOne(parseExpression());
  } else if (accept("del")) {
    stmt.kind = Kind::Delete;
    stmt.targets = saveOne(parseCommaList(&Parser::parseTarget));
  } else if (peek().is("global") || peek().is("nonlocal")) {
    bool isGlobal = take().is("global");
    stmt.kind = isGlobal ? Kind::Global : Kind::Nonlocal;
    ExprList names;
    do {
      Position position = peek().position;
      names.push_back(makeExpr(Expr::Kind::Name, position, {}, expectName()));
    } while (accept(","));
    stmt.targets = save(names);
    if (isGlobal && function)
      llvm::append_range(tree.reassignedGlobals, names);
  } else {
    return parseAssignment();
  }
  return create(stmt);
}

// target ':' expression ['=' expressions] | target OP'=' expressions | (targets '=')* expressions
Stmt *Parser::parseAssignment() {
  Stmt *stmt = makeStmt(Kind::Expression, peek().position);
  stmt->value = parseExpressions();
  ExprList targets;
  if (accept(":")) {
    stmt->kind = Kind::Declare;
    targets.push_back(checkTarget(stmt->value));
    size_t first = next;
    stmt->extras = saveOne(parseExpression());
    stmt->isConstexpr = mentionsConstexpr(first);
    stmt->value = accept("=") ? parseExpressions() : nullptr;
  } else if (peek().is("=")) {
    stmt->kind = Kind::Assign;
    while (accept("="))
      targets.push_back(checkTarget(std::exchange(stmt->value, parseExpressions())));
  } else if (at(Token::Kind::Symbol) && peek().text.ends_with("=")) {
    for (auto code = uint8_t(Operator::Add); code <= uint8_t(Operator::Xor); ++code) {
      if (std::string_view(peek().text.drop_back()) != spellingOf(Operator(code)))
        continue;
      take();
      stmt->kind = Kind::Update;
      stmt->op = Operator(code);
      targets.push_back(checkTarget(std::exchange(stmt->value, parseExpressions())));
      break;
    }
  }
  stmt->targets = save(targets);
  return stmt;
}

llvm::StringRef Parser::parseDottedName() {
  std::string path = expectName().str();
  while (accept("."))
    path += "." + expectName().str();
  return llvm::StringRef(path).copy(tree.arena);
}

// 'import' aliases | 'from' '.'* [dotted_name] 'import' ('*' | aliases | '(' aliases [','] ')')
Stmt *Parser::parseImport() {
  Stmt *stmt = makeStmt(Kind::Import, peek().position);
  if (accept("from")) {
    stmt->kind = Kind::ImportFrom;
    std::string path;
    while (peek().is(".") || peek().is("..."))
      path += take().text;
    if (path.empty() || !peek().is("import"))
      path += parseDottedName();
    stmt->name = llvm::StringRef(path).copy(tree.arena);
  }
  expect("import");
  bool isFrom = stmt->kind == Kind::ImportFrom;
  bool isBracketed = isFrom && accept("(");
  llvm::SmallVector<Alias> aliases;
  do {
    Alias alias{.position = peek().position};
    alias.path = !isFrom ? parseDottedName() : peek().is("*") ? take().text : expectName();
    alias.isRenamed = accept("as");
    alias.name = alias.isRenamed ? expectName() : alias.path.split('.').first;
    aliases.push_back(alias);
  } while (accept(",") && !(isBracketed && peek().is(")")));
  if (isBracketed)
    expect(")");
  stmt->aliases = save(aliases);
  return stmt;
}

// ':' (simple_line | NEWLINE INDENT statement+ DEDENT)
Suite Parser::parseSuite() {
  Nested nested(*this);
  expect(":");
  StmtList body;
  if (!accept(Token::Kind::Newline)) {
    parseSimpleLine(body);
    return save(body);
  }
  if (!accept(Token::Kind::Indent))
    failExpecting("an indented block");
  while (!at(Token::Kind::End) && !accept(Token::Kind::Dedent))
    parseStatement(body);
  return save(body);
}

Stmt *Parser::parseCompound() {
  if (at(Token::Kind::Name))
    return startsMatch() ? parseMatch() : nullptr;
  const Token &word = peek(peek().is("async") ? 1 : 0);
  if (word.is("def") || word.is("class") || word.is("@"))
    return parseDefinition();
  if (word.is("for") || word.is("while"))
    return parseLoop();
  if (word.is("with"))
    return parseWith();
  if (peek().is("if"))
    return parseIf();
  return peek().is("try") ? parseTry() : nullptr;
}

// 'if' element suite ('elif' element suite)* ['else' suite]
Stmt *Parser::parseIf() {
  Stmt *first = nullptr;
  Stmt *last = nullptr;
  do {
    Stmt *stmt = makeStmt(Kind::If, take().position);
    stmt->value = parseElement();
    stmt->walruses = takeWalruses();
    stmt->body = parseSuite();
    if (last)
      last->orElse = save(StmtList{stmt});
    else
      first = stmt;
    last = stmt;
  } while (peek().is("elif"));
  if (accept("else"))
    last->orElse = parseSuite();
  return first;
}

// ('while' element | ['async'] 'for' targets 'in' expressions) suite ['else' suite]
Stmt *Parser::parseLoop() {
  Stmt *stmt = makeStmt(Kind::While, peek().position);
  accept("async");
  if (take().is("for")) {
    stmt->kind = Kind::For;
    stmt->targets = saveOne(parseCommaList(&Parser::parseTarget));
    expect("in");
  }
  stmt->value = parseExpressions();
  stmt->walruses = takeWalruses();
  stmt->body = parseSuite();
  if (accept("else"))
    stmt->orElse = parseSuite();
  return stmt;
}

// ['async'] 'with' (items | '(' items [','] ')') suite;  item: expression ['as' target]
Stmt *Parser::parseWith() {
  Stmt *stmt = makeStmt(Kind::With, peek().position);
  accept("async");
  take();
  size_t first = next;
  skipBalanced();
  bool endsHeader = peek().is(":") && next > first + 2;
  next = first;
  bool isBracketed = endsHeader && accept("(");
  ExprList managers;
  ExprList targets;
  do {
    managers.push_back(peek().is("yield") ? parseExpressions() : parseElement());
    if (accept("as"))
      targets.push_back(parseTarget());
  } while (accept(",") && !(isBracketed && peek().is(")")));
  if (isBracketed)
    expect(")");
  stmt->extras = save(managers);
  stmt->targets = save(targets);
  stmt->walruses = takeWalruses();
  stmt->body = parseSuite();
  return stmt;
}

// 'try' suite ('except' ['*'] [expression ['as' NAME]] suite)* ['else' suite] ['finally' suite]
Stmt *Parser::parseTry() {
  Stmt *stmt = makeStmt(Kind::Try, take().position);
  stmt->body = parseSuite();
  if (!peek().is("except") && !peek().is("finally"))
    failExpecting("'except' or 'finally'");
  StmtList handlers;
  while (peek().is("except")) {
    Stmt *handler = makeStmt(Kind::Handler, take().position);
    accept("*");
    if (!peek().is(":"))
      handler->value = parseExpression();
    if (accept("as"))
      handler->targets = saveOne(parseTarget());
    handler->body = parseSuite();
    handlers.push_back(handler);
  }
  stmt->handlers = save(handlers);
  if (accept("else"))
    stmt->orElse = parseSuite();
  if (accept("finally"))
    stmt->finally = parseSuite();
  return stmt;
}

/// `match` is an ordinary name unless its line ends in a colon, which no simple statement does.
bool Parser::startsMatch() const {
  if (peek().text != "match")
    return false;
  size_t ahead = 1;
  while (peek(ahead).kind < Token::Kind::Newline)
    ++ahead;
  return peek(ahead - 1).is(":");
}

// 'match' expressions ':' NEWLINE INDENT ('case' pattern ['if' element] suite)+ DEDENT
// Of a pattern only the names that it binds are kept, since a `match` is never evaluated.
Stmt *Parser::parseMatch() {
  Stmt *stmt = makeStmt(Kind::Match, take().position);
  stmt->value = parseExpressions();
  stmt->walruses = takeWalruses();
  expect(":");
  if (!accept(Token::Kind::Newline) || !accept(Token::Kind::Indent))
    failExpecting("an indented block");
  StmtList body;
  ExprList captures;
  while (!at(Token::Kind::End) && !accept(Token::Kind::Dedent)) {
    if (!at(Token::Kind::Name) || peek().text != "case")
      failExpecting("'case'");
    size_t first = next + 1;
    while (peek().kind < Token::Kind::Newline && !peek().is(":") && !peek().is("if"))
      skipBalanced();
    for (size_t at = first; at < next; ++at) {
      auto isFollowedBy = [&](const char *text) { return tokens[at + 1].is(text); };
      if (tokens[at].kind == Token::Kind::Name && !tokens[at - 1].is(".") &&
          llvm::none_of(std::array{".", "(", "="}, isFollowedBy))
        captures.push_back(makeExpr(Expr::Kind::Name, tokens[at].position, {}, tokens[at].text));
    }
    if (accept("if"))
      parseElement();
    llvm::append_range(body, parseSuite());
  }
  stmt->targets = save(captures);
  stmt->body = save(body);
  return stmt;
}

// ('@' element NEWLINE)* (['async'] 'def' NAME [type_parameters] '(' parameters ')' ['->'
// expression]
//                         | 'class' NAME [type_parameters] ['(' arguments ')']) suite
Stmt *Parser::parseDefinition() {
  ExprList decorators;
  while (accept("@")) {
    decorators.push_back(parseElement());
    if (!accept(Token::Kind::Newline))
      failExpecting("the end of the decorator");
  }
  bool isAsync = accept("async");
  bool isClass = !isAsync && accept("class");
  if (!isClass)
    expect("def");
  Stmt *stmt = makeStmt(isClass ? Kind::Class : Kind::Def, peek().position);
  stmt->decorators = save(decorators);
  stmt->name = expectName();
  if (peek().is("["))
    skipBalanced();

  FunctionDef *outer = function;
  if (isClass) {
    ExprList bases;
    if (accept("("))
      parseArguments(bases);
    stmt->extras = save(bases);
    function = nullptr;
    stmt->body = parseSuite();
  } else {
    expect("(");
    stmt->function = function =
        create(FunctionDef{stmt->name, stmt->position, parseParameters(")"), {}, false, isAsync});
    if (accept("->"))
      parseExpression();
    Suite body = parseSuite();
    function->body = body;
  }
  function = outer;
  return stmt;
}

} // namespace nereid::frontend
