// Imports. Running all that a library imports would take seconds, so a module waits until its name
// is used, and then sees variables as they were at the import. It runs at once if it may matter to
// other modules:
//
// 1. It is a file beside an importer that is in no package.
// 2. It is in the importer's package, and `reachesOut`, or the importer is the main file and
//    changes what it imports.
// 3. The importer never uses it, so it can only be there for its effects.
#include "compiler/frontend/eval/Evaluator.h"

#include <llvm/Support/SaveAndRestore.h>

using llvm::SaveAndRestore;
using llvm::StringRef;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

/// Modules that have no model in the prelude, but whose import never fails.
bool isAlwaysInstalled(StringRef name) {
  constexpr StringRef kNames =
      " __future__ abc argparse contextlib copy ctypes hashlib io json logging numbers "
      "numpy pathlib platform random re shutil subprocess sys tempfile threading time traceback "
      "types warnings weakref ";
  return kNames.contains(" " + name.str() + " ");
}

/// What Triton 3.6 has, and kernels try to import, though the prelude has no model of it.
bool isInTriton(const Import &import) {
  constexpr StringRef kNames =
      " triton.backends triton.backends.backends triton.compiler triton.compiler.compiler "
      "triton.runtime.autotuner triton.runtime.errors triton.runtime.jit.JITFunction "
      "triton.testing triton.tools.tensor_descriptor "
      "triton.tools.tensor_descriptor.TensorDescriptor ";
  return kNames.contains(
      (" " + import.path + (import.attribute.empty() ? "" : ".") + import.attribute + " ").str());
}

bool mentions(Module &module, StringRef name) {
  if (!module.mentioned) {
    auto &names = module.mentioned.emplace();
    forEachExpression(module.tree->body, [&](const Expr &expr) {
      if (expr.kind == Expr::Kind::Name || expr.kind == Expr::Kind::String)
        names.insert(expr.text);
    });
  }
  return module.mentioned->contains(name);
}

/// Whether its top level assigns into an imported name, or calls one for nothing but its effects.
bool changesImports(const Module &module) {
  bool changes = false;
  llvm::DenseSet<StringRef> imported;
  forEachStatement(module.tree->body, [&](const Stmt &stmt) {
    for (const Alias &alias : stmt.aliases)
      imported.insert(alias.name);
    changes |= stmt.kind == Stmt::Kind::Expression && stmt.value->kind == Expr::Kind::Call &&
               imported.contains(rootOf(*stmt.value).text);
    for (const Expr *target : stmt.targets)
      changes |= (target->kind != Expr::Kind::Name || stmt.kind == Stmt::Kind::Update) &&
                 imported.contains(rootOf(*target).text);
  });
  return changes;
}

} // namespace

bool reachesOut(Module &module) {
  if (!module.tree)
    return false;
  bool reaches = changesImports(module);
  forEachStatement(module.tree->body, [&](const Stmt &stmt) {
    for (const Alias &alias : stmt.aliases)
      reaches |= stmt.kind == Stmt::Kind::Import && module.program->isNear(module, alias.path) &&
                 !mentions(module, alias.name);
    reaches |= stmt.kind == Stmt::Kind::Expression && stmt.value->kind == Expr::Kind::Call;
  });
  return reaches;
}

Object Evaluator::importModule(Module &importer, StringRef path) {
  HostLock lock = lockHost();
  Program &owner = importer.program ? *importer.program : program;
  StringRef top = path.split('.').first;
  if (isAlwaysInstalled(top) && !owner.isNear(importer, path))
    return failHostOnly("cannot evaluate the module '" + path + "' without running Python");
  Result<Module *> found = owner.findModule(importer, path);
  if (!found)
    return fail("cannot import '" + path + "':\n" + found.error().message());
  // That a module exists is something to know, even if nothing in it is read.
  if (*found && !(*found)->isPrelude())
    reads.insert(*found);
  if (*found)
    return Object::ofModule(**found);
  // A built-in module stands for all that lies below it.
  if (Module *model = findPreludeModule(top); model && top != path) {
    Object value = Object::ofModule(*model);
    for (StringRef part : llvm::drop_begin(llvm::split(path, '.')))
      value = getAttribute(value, part);
    if (failure && failure->exception == "AttributeError")
      failure->exception = "ModuleNotFoundError";
    return value.is(Kind::Module) ? value
                                  : fail("'" + path + "' is not a module", "ModuleNotFoundError");
  }
  return raise(Failure::Kind::HostOnly,
               "cannot find the module '" + path +
                   "'; if it is Python source, add its root with -I",
               "ModuleNotFoundError");
}

Object Evaluator::forceImport(Import &import) {
  Deeper deeper(*this);
  if (!import.found) {
    Object module = deeper ? importModule(*import.importer, import.path) : Object();
    if (!module)
      return {};
    import.found = &module.module();
  }
  if (!import.found->isPrelude()) {
    size_t &importedAt = worldOf(*import.found).spaces[import.found].importedAt;
    importedAt = std::min(importedAt, import.moment);
  }
  Object module = Object::ofModule(*import.found);
  if (import.attribute.empty())
    return module;
  // In a package, `from . import x` leads back here, and means the submodule.
  if (import.isActive) {
    Result<Module *> inner = currentProgram().findSubmodule(*import.found, import.attribute);
    if (!inner)
      return fail("cannot import '" + import.attribute + "':\n" + inner.error().message());
    return *inner ? Object::ofModule(**inner)
                  : fail("'" + import.attribute + "' is only ever imported", "ImportError");
  }
  enter(*import.found);
  SaveAndRestore active(import.isActive, true);
  SaveAndRestore asImported(unseen);
  if (import.moment != SIZE_MAX)
    unseen = {import.moment, worldOf(*import.importer).changes.size()};
  Object value = getAttribute(module, import.attribute);
  if (failure && failure->exception == "AttributeError")
    failure->exception = "ImportError";
  return value;
}

Object Evaluator::findModuleAttribute(Module &module, StringRef name) {
  HostLock lock = lockHost();
  if (Object value = findGlobal(module, name); value || failure)
    return value;
  Result<Module *> inner =
      (module.program ? *module.program : currentProgram()).findSubmodule(module, name);
  if (!inner)
    return fail("cannot import '" + name + "':\n" + inner.error().message());
  if (*inner && !(*inner)->isPrelude()) {
    auto &spaces = worldOf(**inner).spaces;
    spaces[*inner].importedAt = std::min(spaces[*inner].importedAt, spaces[&module].importedAt);
  }
  if (*inner)
    return Object::ofModule(**inner);
  if (Object others = enter(module).others)
    return force(others, name, /*isGlobal=*/true);
  Object fallback = force(lookUp(module, "__getattr__"), name);
  if (!fallback)
    return {};
  Object value = call(fallback, {{Object::ofString(name.str())}});
  if (failure && failure->exception == "AttributeError")
    takeFailure();
  else if (failure && module.isPrelude() && module.name != "builtins" &&
           failure->kind == Failure::Kind::HostOnly)
    failure->diagnostics.front().message +=
        "; pass it with -D " + module.name + "." + name.str() + "=VALUE";
  return value;
}

/// Fails if Python's import would, or if only running Python could tell.
void Evaluator::tryImport(Import &import) {
  Object value = forceImport(import);
  if (!value && import.found && !import.found->isPrelude() && failure->exception.empty() &&
      failure->kind != Failure::Kind::Limit)
    takeFailure(); // The name exists, though its value is unknown.
  StringRef top = import.path.split('.').first;
  if (failure && failure->kind == Failure::Kind::HostOnly && failure->exception.empty() &&
      (isAlwaysInstalled(top) || isInTriton(import)))
    takeFailure();
  Module *module = value.is(Kind::Module) ? &value.module() : import.found;
  if (failure || !module || module->isPrelude() || !module->tree)
    return;
  if (const std::optional<Failure> &raised = enter(*module).raised; raised && !failure)
    failure = raised;
  for (const Stmt *stmt : module->tree->body) {
    for (const Alias &alias : stmt->aliases) {
      StringRef needed =
          (stmt->kind == Stmt::Kind::Import ? alias.path : stmt->name).split('.').first;
      if (!failure && !needed.empty() && !isAlwaysInstalled(needed) &&
          !module->program->canFind(needed))
        failHostOnly("cannot tell whether '" + module->name + "' can be imported: it needs '" +
                     needed + "', which no -I folder holds");
    }
  }
}

void Evaluator::runForEffects(Import &import, const Alias &alias, bool isFrom) {
  Module &importer = *import.importer;
  bool isNear = importer.program->isNear(importer, import.path);
  bool isUnused = !mentions(importer, alias.name);
  if (!isNear && (isFrom || !isUnused || findPreludeModule(import.path.split('.').first)))
    return;
  Import whole{&importer, import.path, "", import.moment};
  if (forceImport(whole)) {
    import.found = whole.found;
    Result<Module *> inner =
        isFrom ? importer.program->findSubmodule(*whole.found, import.attribute) : nullptr;
    bool isLoose = !whole.found->isPackage && importer.program->packagesOf(*whole.found).empty();
    bool isEager = isLoose || (&importer == &importer.program->main() && changesImports(importer));
    if (isEager || (isUnused && !isFrom) || reachesOut(*whole.found))
      enter(*whole.found);
    if (inner && *inner && (isEager || (isUnused && !importer.isPackage) || reachesOut(**inner)))
      enter(**inner);
  }
  // If the module is needed, its use reports the trouble.
  takeFailure();
}

void Evaluator::importAll(Import import) {
  Object module = forceImport(import);
  if (!module)
    return;
  Namespace &source = enter(module.module());
  std::vector<StringRef> names;
  if (Object listed = force(lookUp(module.module(), "__all__"), "__all__")) {
    for (const Object &name : iterate(listed, /*inAnyOrder=*/true).value_or(Objects()))
      if (checkKnown(name))
        names.push_back(worldOf(*frame->module).names.save(format(name, false)));
  } else {
    names = namesOf(module.module());
    llvm::erase_if(names, [](StringRef name) { return name.starts_with("_"); });
    if (source.others)
      forgetGlobals(*frame->module, source.others);
  }
  for (StringRef name : failure ? std::vector<StringRef>() : names) {
    // An import of the source's is taken over as it is, so that a cycle of star imports ends.
    Object bound = source.globals.lookup(name);
    import.attribute = name;
    bool isDefined =
        module.module().program && module.module().program->findDefine(import.found, name);
    setVariable(name, bound && !isDefined ? bound : Object::ofImport(import));
  }
}

Evaluator::Flow Evaluator::execImport(const Stmt &stmt) {
  if (inKernel())
    return reject("a kernel cannot import; move this to the top of the file");
  HostLock lock = lockHost();
  Module &importer = *frame->module;
  bool isFrom = stmt.kind == Stmt::Kind::ImportFrom;
  for (const Alias &alias : stmt.aliases) {
    frame->position = alias.position;
    bool isStar = alias.name == "*";
    Import import{&importer, isFrom ? stmt.name : alias.path, isFrom && !isStar ? alias.path : ""};
    if (!importer.isPrelude()) {
      import.moment = unseen.begin < unseen.end ? unseen.begin : worldOf(importer).changes.size();
      if (frame->tryDepth > 0)
        tryImport(import);
      else if (!isStar)
        runForEffects(import, alias, isFrom);
    }
    if (isStar && !frame->globals)
      fail("'import *' belongs at the top of a file");
    if (isStar && !failure)
      importAll(import);
    if (failure)
      return Flow::Failed;
    if (isStar)
      continue;
    if (!isFrom && !alias.isRenamed && alias.path != alias.name)
      import = {&importer, alias.name, "", import.moment};
    // A module that is still running may go on to assign the name again.
    Object present;
    if (isFrom && import.found && !import.found->isPrelude() && import.found != &importer)
      if (Namespace &space = worldOf(importer).spaces[import.found]; space.isRunning)
        present = space.globals.lookup(import.attribute);
    setVariable(alias.name, present ? present : Object::ofImport(import));
  }
  return Flow::Next;
}

Objects Evaluator::evaluateImport(Module &module, const Stmt &stmt) {
  Frame top{.module = &module};
  SaveAndRestore inFrame(frame, &top);
  execImport(stmt);
  Objects values;
  for (const Alias &alias : stmt.aliases) {
    values.push_back(force(top.locals.lookup(alias.name), alias.name));
    takeFailure();
  }
  return values;
}

} // namespace nereid::frontend
