// Names. A module is never run from top to bottom: a global is found by running the last top-level
// statement that may write it, which in turn looks up what it reads.
#include "compiler/frontend/eval/Evaluator.h"

#include <llvm/Support/SaveAndRestore.h>

using llvm::SaveAndRestore;
using llvm::StringRef;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

constexpr unsigned kAfterAll = ~0U;

/// The last of the statements that may write `name` that comes before statement `before`.
std::optional<unsigned> lastWriter(const Module &module, StringRef name, unsigned before) {
  auto entry = module.writers.find(name);
  if (entry == module.writers.end())
    return std::nullopt;
  const auto *next = llvm::lower_bound(entry->second, before);
  return next == entry->second.begin() ? std::nullopt : std::optional(next[-1]);
}

/// Modules that have no model in the prelude, but whose import never fails.
bool isAlwaysInstalled(StringRef name) {
  constexpr StringRef kNames =
      " __future__ abc argparse builtins collections contextlib copy ctypes dataclasses enum "
      "hashlib inspect io json logging numbers numpy pathlib platform random re shutil subprocess "
      "sys "
      "tempfile threading time traceback types warnings weakref ";
  return kNames.contains(" " + name.str() + " ");
}

bool isPlainData(const Object &value) {
  return !value.isConstexpr && (value.isNumber() || value.is(Kind::String) ||
                                (value.isSequence() && !value.instanceOf()));
}

} // namespace

Object Evaluator::readName(StringRef name) {
  if (auto local = frame->locals.find(name); local != frame->locals.end() && local->second)
    return force(local->second, name);
  if (frame->function && frame->function->captured)
    if (Object captured = frame->function->captured->lookup(name))
      return frame->mode == Mode::Host ? force(captured, name) : freeze(force(captured, name));
  if (Object global = readGlobal(name); global || failure)
    return global;

  HostLock lock = lockHost();
  std::vector<StringRef> known;
  for (const auto &[local, value] : frame->locals)
    known.push_back(local);
  for (Module *module : {frame->module, findPreludeModule("builtins")})
    llvm::append_range(known, module->writers.keys());
  return fail("'" + name + "' is not defined" + suggest(name, known), "NameError");
}

Object Evaluator::readGlobal(StringRef name) {
  HostLock lock = lockHost();
  Module &module = *frame->module;
  Object value = findGlobal(module, name);
  if (!value && !failure)
    return findModuleAttribute(*findPreludeModule("builtins"), name);
  if (frame->mode == Mode::Host)
    return value;
  if (inKernel() && !module.isPrelude() && isPlainData(value) &&
      !module.program->findDefine(nullptr, "TRITON_ALLOW_NON_CONSTEXPR_GLOBALS"))
    return fail("a kernel cannot read the plain global '" + name + "'; define it as '" + name +
                " = tl.constexpr(" + format(value) + ")'");
  return freeze(value);
}

Object Evaluator::force(Object value, StringRef name) {
  if (value.is(Kind::Import)) {
    HostLock lock = lockHost();
    return forceImport(value.import());
  }
  return value.is(Kind::Unknown) ? failUnknown(value, name) : value;
}

Object Evaluator::findGlobal(Module &module, StringRef name) {
  HostLock lock = lockHost();
  if (!module.isPrelude()) {
    reads.insert(&module);
    if (const std::string *text = module.program->findDefine(&module, name))
      return evaluateDefine(module, *text);
  }
  if (name == "__name__")
    return Object::ofString(module.name);
  if (!module.tree)
    return {};
  for (const Expr *reassigned : module.tree->reassignedGlobals)
    if (reassigned->text == name)
      return failUnknown(
          Object::unknown({Failure::Kind::HostOnly,
                           "",
                           {{module.file(), reassigned->position, "a function assigns it"}}}),
          name);

  // A function that a top-level statement calls sees the module as it is at that moment.
  Frame *running = frame->module == &module ? module.running : nullptr;
  Object value = running ? running->locals.lookup(name) : Object();
  if (!value)
    value = resolve(module, name, running ? running->statement.value_or(kAfterAll) : kAfterAll);
  return force(value, name);
}

Object Evaluator::resolve(Module &module, StringRef name, unsigned before) {
  while (true) {
    std::optional<unsigned> index =
        std::max(lastWriter(module, name, before), lastWriter(module, "*", before));
    const Outcome *outcome = index ? runTopLevel(module, *index) : nullptr;
    if (!outcome)
      return {};
    if (Object value = outcome->bindings.lookup(name))
      return value;
    if (Object value = resolveStarImport(outcome->bindings.lookup("*"), name); value || failure)
      return value;
    before = *index;
  }
}

Object Evaluator::resolveStarImport(const Object &imports, StringRef name) {
  if (name.starts_with("_"))
    return {};
  for (const Object &entry : llvm::reverse(imports.items())) {
    Import &import = entry.import();
    if (import.isActive)
      continue;
    Object module = forceImport(import);
    if (!module && failure->kind == Failure::Kind::HostOnly) {
      takeFailure();
      continue;
    }
    SaveAndRestore active(import.isActive, true);
    Deeper deeper(*this);
    if (Object value = deeper ? findGlobal(module.module(), name) : Object(); value || failure)
      return value;
  }
  return {};
}

const Outcome *Evaluator::runTopLevel(Module &module, unsigned index) {
  if (failure)
    return nullptr;
  // One that is still running is part of an import cycle, and has written nothing yet.
  std::list<Outcome> &known = module.outcomes[index];
  auto outcome = llvm::find_if(known, [&](const Outcome &earlier) {
    return !earlier.dependsOnTarget || earlier.target == target;
  });
  if (outcome == known.end()) {
    Deeper deeper(*this);
    if (!deeper)
      return nullptr;
    outcome = known.insert(known.end(), {target});
    std::swap(reads, outcome->reads);
    SaveAndRestore asksAfresh(dependsOnTarget, false);
    outcome->bindings = execTopLevel(module, index);
    outcome->dependsOnTarget = dependsOnTarget;
    std::swap(reads, outcome->reads);
  }
  reads.insert_range(outcome->reads);
  dependsOnTarget |= outcome->dependsOnTarget;
  if (!failure)
    return &*outcome;
  known.erase(outcome);
  return nullptr;
}

Variables Evaluator::execTopLevel(Module &module, unsigned index) {
  const Stmt &stmt = *module.tree->body[index];
  Frame top{.module = &module, .position = stmt.position, .statement = index};
  SaveAndRestore inFrame(frame, &top);
  SaveAndRestore isRunning(module.running, &top);
  SaveAndRestore<TensorBuilder *> noTensors(builder, nullptr);
  // Earlier statements keep their own lists and dicts, whatever this one does to them.
  forEachWrittenName(&stmt, [&](StringRef name, bool inPlace) {
    Object earlier = inPlace && !failure ? resolve(module, name, index) : Object();
    if ((earlier.is(Kind::List) || earlier.is(Kind::Dict)) && charge(earlier.items().size()))
      top.locals[name] = earlier.withItems(earlier.items());
  });
  exec(stmt);
  return std::move(top.locals);
}

Object Evaluator::evaluateIn(Module &module, const Expr &expr) {
  HostLock lock = lockHost();
  Frame top{.module = &module};
  SaveAndRestore inFrame(frame, &top);
  SaveAndRestore<TensorBuilder *> noTensors(builder, nullptr);
  return eval(expr);
}

Object Evaluator::evaluateDefine(Module &module, const std::string &text) {
  Object value;
  if (const Expr *expr = module.program->parseDefine(text)) {
    for (Module *scope : {findPreludeModule("_defines"), &module}) {
      value = evaluateIn(*scope, *expr);
      if (value)
        break;
      takeFailure();
    }
  }
  if (!value)
    value = Object::ofString(text);
  value.isConstexpr = true;
  return value;
}

Object Evaluator::prelude(StringRef module, StringRef name) {
  HostLock lock = lockHost();
  return findGlobal(*findPreludeModule(module), name);
}

Object Evaluator::importModule(Module &importer, StringRef path) {
  HostLock lock = lockHost();
  Result<Module *> found =
      (importer.program ? *importer.program : program).findModule(importer, path);
  if (!found)
    return fail("cannot import '" + path + "':\n" + found.error().message());
  // That a module exists is something to know, even if nothing in it is read.
  if (*found && !(*found)->isPrelude())
    reads.insert(*found);
  if (*found)
    return Object::ofModule(**found);
  // A built-in module stands for all that lies below it.
  StringRef top = path.split('.').first;
  if (Module *model = findPreludeModule(top); model && top != path) {
    Object value = Object::ofModule(*model);
    for (StringRef part : llvm::drop_begin(llvm::split(path, '.')))
      value = getAttribute(value, part);
    if (failure && failure->exception == "AttributeError")
      failure->exception = "ImportError";
    return value.is(Kind::Module) ? value : fail("'" + path + "' is not a module", "ImportError");
  }
  if (isAlwaysInstalled(top))
    return failHostOnly("cannot evaluate the module '" + path + "' without running Python");
  return raise(Failure::Kind::HostOnly,
               "cannot find the module '" + path +
                   "'; if it is Python source, add its root with -I",
               "ImportError");
}

Object Evaluator::forceImport(Import &import) {
  Deeper deeper(*this);
  if (!import.found) {
    Object module = deeper ? importModule(*import.importer, import.path) : Object();
    if (!module)
      return {};
    import.found = &module.module();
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
  SaveAndRestore active(import.isActive, true);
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
  if (*inner)
    return Object::ofModule(**inner);
  Object fallback = findGlobal(module, "__getattr__");
  if (!fallback)
    return {};
  Object value = call(fallback, {{Object::ofString(name.str())}});
  if (failure && failure->exception == "AttributeError")
    takeFailure();
  return value;
}

Evaluator::Flow Evaluator::execImport(const Stmt &stmt) {
  if (inKernel())
    return reject("a kernel cannot import; move this to the top of the file");
  for (const Alias &alias : stmt.aliases) {
    frame->position = alias.position;
    bool isStar = alias.name == "*";
    Import import{frame->module, stmt.name, isStar ? "" : alias.path};
    if (stmt.kind == Stmt::Kind::Import)
      import = {frame->module, alias.path, ""};
    // An import waits until its name is used, unless a `try` asks whether it succeeds.
    if (frame->tryDepth > 0 && !forceImport(import)) {
      if (failure->exception == "ImportError" || failure->kind == Failure::Kind::Limit)
        return Flow::Failed;
      takeFailure();
    }
    if (stmt.kind == Stmt::Kind::Import && !alias.isRenamed)
      import = {frame->module, alias.name, ""};
    Object value = Object::ofImport(import);
    if (isStar) {
      Objects imports = frame->locals.lookup("*").items();
      imports.push_back(value);
      value = Object::ofTuple(std::move(imports));
    }
    setVariable(alias.name, value);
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
