#include "compiler/frontend/SourceModule.h"

#include "compiler/frontend/Entry.h"

#include <llvm/ADT/StringSet.h>

using llvm::StringRef;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

Result<std::shared_ptr<SourceModule>> load(Result<SourceFile> file, bool isOnDisk,
                                           SourceOptions options) {
  auto tree = parse(std::move(file));
  if (!tree)
    return tree.error();
  return std::make_shared<SourceModule>(
      std::make_unique<Program>(std::move(*tree), isOnDisk, std::move(options)));
}

/// No target at all comes first. The rest find a function that is defined only for some GPUs.
std::vector<const Target *> targetsToTry() {
  std::vector<const Target *> targets{nullptr};
  for (const Target &target : allTargets())
    targets.push_back(&target);
  return targets;
}

/// Whether an option of `triton.jit` lists the parameter, by name or by position.
bool isListed(const Object &list, StringRef name, size_t index) {
  return llvm::any_of(list.items(), [&](const Object &item) {
    return item.is(Kind::String) ? item.string() == name
                                 : item.isInteger() && item.integer() == index;
  });
}

/// Only a name or a dotted name is evaluated, and only one that could be a dtype's: an annotation
/// such as `torch.Tensor` must not cause an import.
std::optional<ScalarType> annotatedType(Evaluator &evaluator, Module &module,
                                        const Parameter &parameter) {
  const Expr *annotation = parameter.annotation;
  if (!annotation || parameter.isConstexpr)
    return std::nullopt;
  if (annotation->kind == Expr::Kind::String) {
    StringRef name =
        annotation->text.contains('.') ? annotation->text.rsplit('.').second : annotation->text;
    return parseLanguageName(name) ? parseLanguageName(name) : parseScalarType(name);
  }
  if (annotation->kind == Expr::Kind::Attribute && !parseLanguageName(annotation->text))
    return std::nullopt;
  Object type = evaluator.evaluateIn(module, *annotation);
  evaluator.takeFailure();
  return type.is(Kind::DType) && !type.dtype().isPointer() ? std::optional(type.dtype().scalar)
                                                           : std::nullopt;
}

FunctionInfo describeFunction(Evaluator &evaluator, Module &main, StringRef name,
                              const Function &function, const Target *target) {
  auto locate = [&](Position position) {
    return SourceLocation{function.module->file()->name(), position.line, position.column};
  };
  FunctionInfo info{.name = name.str(),
                    .isKernel = !function.definition->returnsValue,
                    .location = locate(function.definition->position)};
  Object options;
  for (const auto &[kind, given] : llvm::reverse(function.decorations)) {
    info.hasAutotune |= kind == "autotune";
    if (kind == "jit")
      options = given;
    for (size_t index = 0; kind == "heuristics" && index < given.items().size(); index += 2)
      info.heuristics.push_back(format(given[index], false));
  }
  for (auto [index, parameter, fallback] :
       llvm::enumerate(function.definition->parameters, function.defaults)) {
    // A default that one target computed may be wrong for another.
    bool isPortable = !target || (fallback && parameter.defaultValue->operands.empty() &&
                                  parameter.defaultValue->kind != Expr::Kind::Name);
    info.parameters.push_back(
        {parameter.name.str(), parameter.isConstexpr,
         annotatedType(evaluator, *function.module, parameter), static_cast<bool>(fallback),
         isPortable ? entryOfValue(evaluator, main, fallback) : std::nullopt,
         isListed(options.lookup("do_not_specialize"), parameter.name, index),
         isListed(options.lookup("do_not_specialize_on_alignment"), parameter.name, index),
         locate(parameter.position)});
  }
  return info;
}

} // namespace

Result<std::shared_ptr<SourceModule>> SourceModule::loadFile(const std::string &path,
                                                             SourceOptions options) {
  return load(SourceFile::read(path), /*isOnDisk=*/true, std::move(options));
}

Result<std::shared_ptr<SourceModule>> SourceModule::loadString(std::string text, std::string name,
                                                               SourceOptions options) {
  return load(SourceFile::decode(std::move(name), std::move(text)), /*isOnDisk=*/false,
              std::move(options));
}

SourceModule::SourceModule(std::unique_ptr<Program> program) : state(std::move(program)) {}

SourceModule::~SourceModule() = default;

const std::string &SourceModule::name() const { return state->main().file()->name(); }

std::vector<FunctionInfo> SourceModule::functions() const {
  HostLock lock = lockHost();
  Module &main = state->main();
  // A jit function is a decorated `def`, or is assigned the result of a call that names a `def`.
  llvm::StringSet<> defined;
  llvm::SetVector<StringRef> candidates;
  forEachStatement(main.tree->body, [&](const Stmt &stmt) {
    if (stmt.kind == Stmt::Kind::Def)
      defined.insert(stmt.name);
    if (stmt.kind == Stmt::Kind::Def && !stmt.decorators.empty())
      candidates.insert(stmt.name);
    if (stmt.kind != Stmt::Kind::Assign || stmt.value->kind != Expr::Kind::Call ||
        stmt.targets[0]->kind != Expr::Kind::Name)
      return;
    forEachExpression(&stmt, [&](const Expr &expr) {
      if (expr.kind == Expr::Kind::Name && defined.contains(expr.text))
        candidates.insert(stmt.targets[0]->text);
    });
  });

  llvm::StringMap<FunctionInfo> found;
  for (const Target *target : targetsToTry()) {
    Evaluator evaluator(*state, target);
    for (StringRef candidate : candidates) {
      Object value = found.contains(candidate) ? Object() : evaluator.findGlobal(main, candidate);
      evaluator.takeFailure();
      if (value.is(Kind::Function) && value.function().mode == Mode::Kernel &&
          value.function().module == &main)
        found[candidate] = describeFunction(evaluator, main, candidate, value.function(), target);
    }
    if (!evaluator.dependsOnTarget || found.size() == candidates.size())
      break;
  }
  std::vector<FunctionInfo> ordered;
  for (StringRef candidate : candidates)
    if (found.contains(candidate))
      ordered.push_back(std::move(found[candidate]));
  return ordered;
}

Result<FunctionInfo> SourceModule::function(std::string_view name) const {
  HostLock lock = lockHost();
  Failure failure;
  for (const Target *target : targetsToTry()) {
    Evaluator evaluator(*state, target);
    if (Object value = findJitFunction(evaluator, state->main(), name))
      return describeFunction(evaluator, state->main(), name, value.function(), target);
    failure = evaluator.takeFailure();
    if (!evaluator.dependsOnTarget)
      break;
  }
  return failure.render();
}

std::vector<std::string> SourceModule::files() const {
  HostLock lock = lockHost();
  std::vector<std::string> paths;
  for (const auto &module : state->loaded())
    if (module->isOnDisk)
      paths.push_back(module->file()->name());
  return paths;
}

std::vector<std::pair<std::string, std::string>> SourceModule::variablesRead() const {
  return state->variablesRead();
}

std::string_view SourceModule::findChangedVariable() const { return state->findChangedVariable(); }

std::shared_ptr<SourceModule> SourceModule::restart() const {
  HostLock lock = lockHost();
  return std::make_shared<SourceModule>(state->restart());
}

std::string SourceModule::render(std::string_view file, unsigned line, unsigned column,
                                 Severity severity, std::string_view message) const {
  HostLock lock = lockHost();
  for (const auto &module : state->loaded())
    if (module->file() && module->file()->name() == file)
      return module->file()->render({line, column}, severity, message);
  return renderHeading(file, {line, column}, severity, message);
}

} // namespace nereid::frontend
