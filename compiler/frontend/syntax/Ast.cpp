// Walks use a work list, since a tree may be far deeper than its brackets: `a + b + c + ...`.
#include "compiler/frontend/syntax/Ast.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>

namespace nereid::frontend {
namespace {

using NameVisitor = llvm::function_ref<void(llvm::StringRef)>;

void visitTarget(const Expr &target, NameVisitor visit, bool withItems) {
  if (target.kind == Expr::Kind::Name)
    visit(target.text);
  else if (target.kind == Expr::Kind::Subscript && withItems)
    visitTarget(target[0], visit, withItems);
  else if (target.kind != Expr::Kind::Attribute && target.kind != Expr::Kind::Subscript)
    for (const Expr *part : target.operands)
      visitTarget(*part, visit, withItems);
}

} // namespace

void forEachStatement(Suite suite, llvm::function_ref<void(const Stmt &)> visit) {
  llvm::SmallVector<const Stmt *, 16> pending(llvm::reverse(suite));
  while (!pending.empty()) {
    const Stmt &stmt = *pending.pop_back_val();
    visit(stmt);
    if (stmt.kind != Stmt::Kind::Class)
      for (Suite inner : {stmt.finally, stmt.orElse, stmt.handlers, stmt.body})
        pending.append(inner.rbegin(), inner.rend());
  }
}

void forEachExpression(Suite suite, llvm::function_ref<void(const Expr &)> visit) {
  llvm::SmallVector<Suite> suites{suite};
  llvm::SmallVector<const Expr *, 32> pending;
  auto addFunction = [&](const FunctionDef &function) {
    suites.push_back(function.body);
    for (const Parameter &parameter : function.parameters)
      pending.push_back(parameter.defaultValue);
  };
  while (!suites.empty()) {
    forEachStatement(suites.pop_back_val(), [&](const Stmt &stmt) {
      pending.push_back(stmt.value);
      for (Exprs exprs : {stmt.targets, stmt.extras, stmt.decorators})
        pending.append(exprs.begin(), exprs.end());
      if (stmt.function)
        addFunction(*stmt.function);
      if (stmt.kind == Stmt::Kind::Class)
        suites.push_back(stmt.body);
    });
    while (!pending.empty()) {
      const Expr *expr = pending.pop_back_val();
      if (!expr)
        continue;
      visit(*expr);
      if (expr->kind == Expr::Kind::Lambda)
        addFunction(*expr->function);
      // The links of a chain share operands, which would otherwise be visited twice at each level.
      if (expr->kind != Expr::Kind::Chain) {
        pending.append(expr->operands.begin(), expr->operands.end());
        continue;
      }
      pending.push_back((*expr)[0].operands[0]);
      for (const Expr *link : expr->operands)
        pending.push_back(link->operands[1]);
    }
  }
}

void forEachWrittenName(Suite suite, NameVisitor visit, bool withItems) {
  forEachStatement(suite, [&](const Stmt &stmt) {
    if (stmt.kind == Stmt::Kind::Def || stmt.kind == Stmt::Kind::Class)
      visit(stmt.name);
    for (const Alias &alias : stmt.aliases)
      visit(alias.name);
    bool isDeclaration = stmt.kind == Stmt::Kind::Global || stmt.kind == Stmt::Kind::Nonlocal ||
                         (stmt.kind == Stmt::Kind::Declare && !stmt.value);
    for (const Expr *target : isDeclaration ? Exprs() : stmt.targets)
      visitTarget(*target, visit, withItems);
    for (const Expr *name : stmt.walruses)
      visit(name->text);
  });
}

llvm::StringRef lastNameOf(const Expr &expr) {
  return (expr.kind == Expr::Kind::Call ? expr[0] : expr).text;
}

const Expr &rootOf(const Expr &expr) {
  const Expr *root = &expr;
  while (root->kind == Expr::Kind::Attribute || root->kind == Expr::Kind::Subscript ||
         root->kind == Expr::Kind::Call)
    root = root->operands[0];
  return *root;
}

} // namespace nereid::frontend
