// The files that a jit function names, whatever its signature: every name in its text is resolved,
// on both sides of every condition.
#include "compiler/frontend/Entry.h"

#include <llvm/Support/BLAKE3.h>

using llvm::StringRef;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

class Reach {
public:
  explicit Reach(Evaluator &evaluator) : evaluator(evaluator) {}

  void explore(const Object &start) {
    pending.push_back(start);
    while (!pending.empty() && evaluator.charge(1)) {
      Object value = pending.pop_back_val();
      if (value.is(Kind::Cell))
        pending.push_back(value.cell());
      else if (value.is(Kind::Function))
        visit(value.function());
      else if (const Class *type =
                   value.is(Kind::Class) ? value.asClass().get() : value.instanceOf())
        visit(*type);
      else if (value.is(Kind::Module))
        evaluator.reads.insert(&value.module());
      if (value.hasItems() && seen.insert(&value.mutableItems()).second)
        llvm::append_range(pending, value.items());
      kept.push_back(std::move(value));
    }
  }

private:
  void visit(const Class &type) {
    if (!type.module->isPrelude() && seen.insert(&type).second)
      llvm::append_range(pending, llvm::make_second_range(type.attributes));
  }

  void visit(const Function &function) {
    if (!seen.insert(&function).second)
      return;
    llvm::append_range(pending, function.defaults);
    llvm::append_range(pending, llvm::make_second_range(function.decorations));
    if (function.captured)
      llvm::append_range(pending, llvm::make_second_range(*function.captured));
    Module &module = *function.module;
    if (module.isPrelude() || !seen.insert(function.definition).second)
      return;
    evaluator.reads.insert(&module);
    Variables imported;
    forEachStatement(function.definition->body, [&](const Stmt &stmt) {
      if (!stmt.aliases.empty())
        for (auto [alias, value] : llvm::zip(stmt.aliases, evaluator.evaluateImport(module, stmt)))
          imported[alias.name] = value;
    });
    forEachExpression(function.definition->body,
                      [&](const Expr &expr) { follow(module, imported, expr); });
  }

  /// Resolves a dotted name for as long as it leads through the user's modules.
  void follow(Module &module, const Variables &imported, const Expr &expr) {
    constexpr size_t kLongestPath = 16;
    llvm::SmallVector<StringRef, 4> path;
    const Expr *root = &expr;
    for (; root->kind == Expr::Kind::Attribute && path.size() < kLongestPath;
         root = root->operands[0])
      path.push_back(root->text);
    if (root->kind != Expr::Kind::Name)
      return;
    Object value = imported.lookup(root->text);
    if (!value)
      value = evaluator.findGlobal(module, root->text);
    while (!path.empty() && value.is(Kind::Module) &&
           (!value.module().isPrelude() || value.module().name == "torch"))
      value = evaluator.findAttribute(value, path.pop_back_val());
    evaluator.takeFailure();
    if (value)
      pending.push_back(value);
  }

  Evaluator &evaluator;
  llvm::SmallVector<Object> pending;
  llvm::DenseSet<const void *> seen;
  Objects kept; ///< So that no address in `seen` is used twice.
};

} // namespace

Result<std::string> SourceModule::fingerprint(std::string_view name, const Target *only) const {
  HostLock lock = lockHost();
  ModuleSet reads;
  std::optional<Failure> failure;
  for (const Target &target : only ? std::span(only, 1) : allTargets()) {
    Evaluator evaluator(*state, &target);
    if (Object function = findJitFunction(evaluator, state->main(), name))
      Reach(evaluator).explore(function);
    if (evaluator.hasFailed()) {
      failure = evaluator.takeFailure();
      continue;
    }
    reads = evaluator.reads;
    for (size_t index = 0; index < reads.size(); ++index)
      reads.insert_range(state->world(&target).spaces[reads[index]].reads);
    failure.reset();
    break;
  }
  if (failure)
    return failure->render();

  std::vector<const SourceFile *> reached;
  for (Module *module : reads)
    if (!module->isPrelude() && module->file())
      reached.push_back(module->file());
  llvm::sort(reached,
             [](const SourceFile *a, const SourceFile *b) { return a->name() < b->name(); });

  llvm::BLAKE3 hasher;
  auto add = [&](StringRef text) {
    hasher.update(std::to_string(text.size()) + ":");
    hasher.update(text);
  };
  add(std::to_string(reached.size()));
  for (const SourceFile *file : reached) {
    add(file->name());
    add(file->text());
  }
  for (const auto &[key, value] : state->options().defines) {
    add(key);
    add(value);
  }
  // Tuning files that name no version are of the default one.
  if (const TritonVersion &version = state->options().tritonVersion; version != TritonVersion())
    add(version.text);
  return llvm::toHex(hasher.final(), /*LowerCase=*/true);
}

} // namespace nereid::frontend
