#include "compiler/attention/Hooks.h"

#include "compiler/frontend/eval/Evaluator.h"
#include "compiler/jit/Dispatcher.h"

using llvm::StringRef;

namespace nereid::attention {
namespace {

using frontend::Alias, frontend::Expr, frontend::FunctionInfo, frontend::Stmt, frontend::SyntaxTree;

constexpr StringRef kOfScores = "value, batch, head, q_pos, k_pos, extra";
constexpr StringRef kOfPairs = "batch, head, q_pos, k_pos, extra";
constexpr StringRef kOfQueries = "batch, head, q_pos, extra";
constexpr StringRef kOfRows = "x, batch, head, position, channel, extra";

constexpr StringRef kNames[kHooks] = {"score", "mask", "activation", "weight", "sink",
                                      "query", "key",  "value",      "output", "key_blocks"};
constexpr StringRef kParameters[kHooks] = {kOfScores, kOfPairs, kOfScores, kOfPairs, kOfQueries,
                                           kOfRows,   kOfRows,  kOfRows,   kOfRows,  kOfQueries};

/// Whether the file means `name` as a function. It may also be a variable of its host code.
bool definesOrImports(const SyntaxTree &tree, StringRef name) {
  bool found = false;
  forEachStatement(tree.body, [&](const Stmt &stmt) {
    found |= stmt.kind == Stmt::Kind::Def && stmt.name == name;
    if (stmt.kind == Stmt::Kind::ImportFrom)
      found |= llvm::any_of(stmt.aliases, [&](const Alias &alias) { return alias.name == name; });
  });
  return found;
}

bool isUsed(const SyntaxTree &tree, StringRef name) {
  bool found = false;
  forEachExpression(tree.body, [&](const Expr &expr) {
    found |= expr.kind == Expr::Kind::Name && expr.text == name;
  });
  return found;
}

Status checkHook(const jit::Dispatcher &hook, Hook kind) {
  const FunctionInfo &function = hook.function;
  size_t given = kParameters[kind].count(',') + 1;
  size_t required = llvm::count_if(function.parameters, [](auto &p) { return !p.hasDefault; });
  std::string name = "the hook '" + kNames[kind].str() + "'";
  if (function.parameters.size() < given || required > given)
    return hook.unit.errorAt(function.location, name + " takes " + std::to_string(given) +
                                                    " parameters (" + kParameters[kind].str() +
                                                    "), but this function has " +
                                                    std::to_string(function.parameters.size()));
  if (function.isKernel)
    return hook.unit.errorAt(function.location, name + " must return a value");
  return {};
}

/// `scores`, `maks`, `mask_mod` and `causal_mask` all hint at a hook.
std::string hintFor(StringRef name, llvm::ArrayRef<StringRef> missing) {
  for (StringRef word : llvm::split(name, '_'))
    if (llvm::is_contained(missing, word))
      return "; did you mean '" + word.str() + "'?";
  return frontend::suggest(name, missing);
}

/// The file behind a module, if any jit function leads to it.
const jit::Unit *unitOf(const Module &module) {
  std::vector<std::string> names = module.functionNames();
  names.insert(names.end(), std::begin(kNames), std::end(kNames));
  for (const std::string &name : names)
    if (Result<Kernel> function = module.kernel(name))
      return &function->dispatcher()->unit;
  return nullptr;
}

} // namespace

Result<Hooks> findHooks(const Module &module) {
  std::string choices = "the hooks are " + llvm::join(llvm::ArrayRef(kNames), ", ");
  if (!unitOf(module))
    return Error("the variant has no function marked '@triton.jit'; " + choices);
  const jit::Unit &unit = *unitOf(module);
  const SyntaxTree &tree = *unit.source->program().main().tree;
  Hooks hooks;
  std::vector<StringRef> missing;
  for (auto [kind, name] : llvm::enumerate(kNames)) {
    Result<Kernel> function = module.kernel(name);
    if (!function && definesOrImports(tree, name))
      return function.error();
    if (!function)
      missing.push_back(name);
    else if (Status status = checkHook(*function->dispatcher(), static_cast<Hook>(kind)); !status)
      return status.error();
    else
      hooks[kind] = *function;
  }
  // A misspelt hook would otherwise be ignored, and the result be quietly wrong.
  for (const FunctionInfo &function : unit.source->functions()) {
    if (function.isKernel || llvm::is_contained(kNames, function.name) ||
        isUsed(tree, function.name))
      continue;
    if (std::string hint = hintFor(function.name, missing); !hint.empty())
      return unit.errorAt(function.location,
                          "'" + function.name + "' is not a hook, and nothing calls it" + hint);
  }
  if (missing.size() == kHooks)
    return unit.errorAt({tree.file.name(), 1, 1}, "this file defines no hook; " + choices);
  return hooks;
}

} // namespace nereid::attention
