// What host code could have changed, where it cannot be run. Its text is followed on both sides of
// every condition and into the functions that it calls, and all of this becomes unknown:
//
// 1. The variables that it assigns.
// 2. The items, attributes and environment variables that it assigns, under whatever name.
// 3. Whatever can be changed in the values that it hands to a function.
//
// A function whose source is not at hand is taken to change only what it is handed.
#include "compiler/frontend/eval/Evaluator.h"

#include <llvm/Support/SaveAndRestore.h>

using llvm::StringRef;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

bool isAmong(StringRef name, StringRef names) {
  return !name.empty() && names.contains(" " + name.str() + " ");
}

bool isReadingMethod(StringRef name) {
  return isAmong(name, " get keys values items copy index count union intersection difference "
                       "issubset issuperset isdisjoint all_kwargs __contains__ __getitem__ ");
}

/// Functions of Python and its libraries that only look at their arguments.
bool isReadingFunction(StringRef name) {
  return isAmong(name, " array asarray deepcopy dumps format join pprint debug info warn warning "
                       "error type iter next hash id slice issubclass ");
}

bool isEnvironment(const Object &value) {
  return value.instanceOf() && value.instanceOf()->derivesFrom("_Environment");
}

bool isJit(const Stmt &definition) {
  return llvm::any_of(definition.decorators, [](const Expr *e) { return lastNameOf(*e) == "jit"; });
}

bool isModuleTable(const Expr &expr) {
  return expr.text == "modules" && rootOf(expr).text == "sys";
}

StringRef keyOf(const Expr &expr) { return expr.kind == Expr::Kind::String ? expr.text : ""; }

} // namespace

class Evaluator::Effects {
public:
  /// A value that an expression might be, or if `isHeld` might be a new container of.
  struct Candidate {
    Object value;
    bool isHeld = false;
  };
  using Candidates = llvm::SmallVector<Candidate, 2>;

  /// Takes the evaluator's failure as the cause.
  explicit Effects(Evaluator &evaluator)
      : evaluator(evaluator), frame(*evaluator.frame), cause(evaluator.takeFailure()),
        outermost{frame.module, frame.function ? frame.function->captured.get() : nullptr,
                  &frame.locals} {
    Failure changed{Failure::Kind::HostOnly, "", cause.diagnostics};
    changed.diagnostics.insert(changed.diagnostics.begin(),
                               evaluator.here("this may change it, and cannot be evaluated"));
    unknown = Object::unknown(std::move(changed));
  }

  /// If the search itself passes a limit, anything may have changed.
  ~Effects() {
    if (evaluator.failure && frame.globals) {
      evaluator.takeFailure();
      evaluator.forgetGlobals(*frame.module, Object::unknown(cause));
    }
  }

  void skip(const Stmt &stmt) {
    follow(&stmt);
    forEachWrittenName(&stmt, [&](StringRef name) {
      if (name == "*")
        return evaluator.forgetGlobals(*frame.module, Object::unknown(cause));
      Candidates candidates = read(name);
      evaluator.setVariable(name, unknownAmong(candidates));
    });
  }

  Object skip(const Expr &expr) {
    Stmt stmt{.kind = Stmt::Kind::Expression, .value = &expr};
    Candidates candidates = visit(expr);
    forEachExpression(&stmt, [&](const Expr &inner) {
      if (inner.kind == Expr::Kind::Walrus)
        evaluator.setVariable(inner[0].text, unknownAmong(read(inner[0].text)));
    });
    return unknownAmong(candidates);
  }

  void release(const Object &start) {
    for (Objects pending{start}; !pending.empty() && evaluator.charge(1);) {
      Object value = std::move(pending.back());
      pending.pop_back();
      if (!isWorthFollowing(value) || !released.insert(value.identity()).second)
        continue;
      kept.push_back(value);
      if (value.is(Kind::Unknown)) {
        llvm::append_range(pending, value.failure().candidates);
      } else if (value.is(Kind::Function) || value.is(Kind::Class)) {
        invoke(value);
      } else if (!value.is(Kind::Module) || !value.module().isPrelude()) {
        llvm::append_range(pending, value.items());
        change(value, "");
      }
    }
  }

private:
  /// The skipped code, or a function that it may call.
  struct Scope {
    Scope(Module *module, const Variables *captured, const Variables *locals = nullptr)
        : module(module), captured(captured), locals(locals) {}

    Module *module;
    const Variables *captured;
    const Variables *locals;         ///< Only the outermost has values for them.
    llvm::DenseSet<StringRef> own;   ///< The locals of any other.
    llvm::DenseSet<StringRef> outer; ///< Declared `global` or `nonlocal`.
    llvm::DenseMap<StringRef, Candidates> assigned;
    Candidates returned;
  };

  static bool isWorthFollowing(const Object &value) {
    return value.kind() >= Kind::Tuple && value.kind() <= Kind::Unknown && !value.is(Kind::Member);
  }

  Object unknownAmong(const Candidates &candidates) const {
    Failure failure = cause;
    for (const auto &[value, isHeld] : candidates)
      failure.candidates.push_back(isHeld ? Object::ofTuple({value}) : value);
    return Object::unknown(std::move(failure));
  }

  void add(Candidates &to, const Object &value, bool isHeld = false) {
    Deeper deeper(evaluator);
    if (!deeper || !isWorthFollowing(value))
      return;
    if (value.is(Kind::Cell))
      return add(to, value.cell(), isHeld);
    if (value.is(Kind::Import))
      return add(to, peek(value.import()), isHeld);
    if (value.is(Kind::Unknown)) {
      for (const Object &candidate : value.failure().candidates)
        add(to, candidate, isHeld);
      return;
    }
    evaluator.charge(to.size() / 16);
    if (llvm::none_of(to, [&](const Candidate &known) {
          return known.isHeld == isHeld && known.value.identity() == value.identity();
        }))
      to.push_back({value, isHeld});
  }

  void add(Candidates &to, const Candidates &more, bool holds = false) {
    for (const auto &[value, isHeld] : more)
      add(to, value, isHeld || holds);
  }

  /// Whether a module is worth running, to see what is in it. One that has not run holds nothing
  /// that could be changed, but an assignment to it must not be lost.
  bool mayLookInto(Module &module) {
    return module.isPrelude() || isAssigning || scope == &outermost ||
           evaluator.worldOf(module).spaces[&module].isStarted;
  }

  Object attributeOf(Module &module, StringRef name) {
    if (evaluator.failure || !mayLookInto(module))
      return {};
    Object value = evaluator.lookUp(module, name);
    if (value && !(value.is(Kind::Import) && value.import().isActive))
      return value;
    Result<Module *> inner = evaluator.currentProgram().findSubmodule(module, name);
    return inner && *inner ? Object::ofModule(**inner) : Object();
  }

  Object peek(Import &import) {
    if (!import.found && (isAssigning || findPreludeModule(import.path.split('.').first))) {
      if (Object module = evaluator.importModule(*import.importer, import.path))
        import.found = &module.module();
      else if (evaluator.failure->kind != Failure::Kind::Limit)
        evaluator.takeFailure();
    }
    if (!import.found || import.isActive)
      return {};
    if (import.attribute.empty())
      return Object::ofModule(*import.found);
    llvm::SaveAndRestore active(import.isActive, true);
    Deeper deeper(evaluator);
    Object value = attributeOf(*import.found, import.attribute);
    return value.is(Kind::Import) ? peek(value.import()) : value;
  }

  Candidates read(StringRef name) {
    Candidates found = scope->assigned.lookup(name);
    if (scope->own.contains(name) && !scope->outer.contains(name))
      return found;
    Object value = scope->locals ? scope->locals->lookup(name) : Object();
    if (!value && scope->captured)
      value = scope->captured->lookup(name);
    if (!value && !evaluator.failure)
      value = evaluator.lookUp(*scope->module, name);
    if (!value && found.empty() && !evaluator.failure)
      value = evaluator.lookUp(*findPreludeModule("builtins"), name);
    add(found, value);
    return found;
  }

  Candidates elementsOf(const Candidates &containers) {
    Candidates elements;
    for (const auto &[value, isHeld] : containers) {
      if (isHeld) {
        add(elements, value);
        add(elements, value, true);
      }
      for (const Object &item : isHeld ? llvm::ArrayRef<Object>() : value.items())
        add(elements, item);
    }
    return elements;
  }

  Candidates attributesOf(const Candidates &owners, StringRef name) {
    if (name == "__dict__")
      return owners;
    Candidates found;
    for (const auto &[owner, isHeld] : owners) {
      const Class *type = owner.is(Kind::Class) ? owner.asClass().get() : owner.instanceOf();
      if (isHeld) {
        add(found, elementsOf({{owner, true}}));
      } else if (owner.is(Kind::Module) && isReadingMethod(name)) {
        add(found, owner, true); // It stands for its `globals()`.
      } else if (owner.is(Kind::Module)) {
        add(found, attributeOf(owner.module(), name));
        if (isAmong(name, " update setdefault pop clear __setitem__ ") &&
            !owner.module().isPrelude())
          change(owner, "");
      } else if (owner.is(Kind::Function)) {
        if (name == "configs" || name == "__kwdefaults__")
          change(owner, name);
        else if (name == "__globals__")
          add(found, Object::ofModule(*owner.function().module));
      } else if (type && owner.instanceOf() && llvm::is_contained(type->fields, name)) {
        add(found, owner[llvm::find(type->fields, name) - type->fields.begin()]);
      } else if (type && !type->module->isPrelude()) {
        add(found, type->find(name).first);
        release(owner.instanceOf() ? owner : Object());
      } else {
        add(found, elementsOf({{owner}}), true);
        if (!isReadingMethod(name) && !type)
          change(owner, "");
        else if (!isReadingMethod(name) && isEnvironment(owner))
          change(owner, keyOfCall);
      }
    }
    return found;
  }

  /// An empty `key` stands for any.
  void change(const Object &owner, StringRef key) {
    if (isEnvironment(owner)) {
      World &world = evaluator.currentProgram().world(evaluator.target);
      if (!key.empty())
        return evaluator.setEnvironmentVariable(key, unknown);
      world.environment.globals.clear();
      world.environment.others = unknown;
    } else if (owner.instanceOf() && owner.instanceOf()->derivesFrom("_Knobs")) {
      if (key.empty() || key == owner[0].string())
        evaluator.setEnvironmentVariable(owner[1].string(), unknown);
    } else if (owner.is(Kind::Module) && key.empty()) {
      if (!owner.module().isPrelude() && mayLookInto(owner.module()))
        evaluator.forgetGlobals(owner.module(), unknown);
    } else if (owner.is(Kind::Module)) {
      evaluator.setGlobal(owner.module(), key, unknown);
    } else if (owner.is(Kind::Class) && !owner.asClass()->module->isPrelude()) {
      const Class &type = *owner.asClass();
      for (auto &[name, value] : type.attributes)
        if (key.empty())
          value = unknown;
      if (!key.empty())
        type.attributes[evaluator.worldOf(*type.module).names.save(key)] = unknown;
    } else if (owner.is(Kind::Function) && key == "configs") {
      for (auto &[name, given] : owner.function().decorations)
        if (name == "autotune" && !given.doubt())
          given.forget(unknown);
    } else if (owner.is(Kind::Function) && key.ends_with("defaults__") &&
               !owner.function().module->isPrelude()) {
      for (Object &fallback : const_cast<Function &>(owner.function()).defaults)
        fallback = fallback ? unknown : Object();
    } else if (owner.isMutable() && !owner.doubt()) {
      owner.forget(unknown);
    }
  }

  void release(const Candidates &candidates) {
    for (const Candidate &candidate : candidates)
      release(candidate.value);
  }

  void store(const Expr &owner, StringRef key, const Candidates &values) {
    llvm::SaveAndRestore assigning(isAssigning, true);
    for (const auto &[value, isHeld] : visit(owner))
      if (!isHeld)
        change(value, key);
    // What a function keeps in a container of its own is followed. Any other is out of sight.
    StringRef root = rootOf(owner).text;
    if (scope->own.contains(root) && root != "self")
      bind(root, values, /*holds=*/true);
    else
      release(values);
  }

  void bind(StringRef name, const Candidates &values, bool holds = false) {
    Candidates all = scope->assigned.lookup(name);
    add(all, values, holds);
    scope->assigned[name] = std::move(all);
  }

  void assign(const Expr &target, const Candidates &values) {
    if (target.kind == Expr::Kind::Attribute)
      return store(target[0], target.text, values);
    if (target.kind == Expr::Kind::Subscript) {
      visit(target[1]);
      return store(target[0], keyOf(target[1]), values);
    }
    if (target.kind != Expr::Kind::Name) {
      for (const Expr *part : target.operands)
        assign(*part, part->kind == Expr::Kind::Starred ? values : elementsOf(values));
      return;
    }
    bind(target.text, values);
    if (!scope->outer.contains(target.text))
      return;
    release(values);
    if (Object cell = scope->captured ? scope->captured->lookup(target.text) : Object();
        cell.is(Kind::Cell))
      cell.cell() = unknown;
  }

  /// Gives what a function, or any method of a class, might return. Its arguments are released.
  Candidates invoke(const Object &callee) {
    if (callee.is(Kind::Method)) {
      release(callee[1]);
      return invoke(callee[0]);
    }
    if (callee.is(Kind::Class) && !callee.asClass()->module->isPrelude())
      for (const auto &[name, member] : Variables(callee.asClass()->attributes))
        release(member.is(Kind::Function) ? member : Object());
    if (!callee.is(Kind::Function) || callee.function().mode == Mode::Kernel)
      return {};
    const Function &function = callee.function();
    Deeper deeper(evaluator);
    if (!results.try_emplace(&function).second || !deeper)
      return results[&function];
    kept.push_back(callee);
    if (function.module->isPrelude()) {
      // It may be a `functools.partial`.
      for (const auto &[name, value] : function.captured ? *function.captured : Variables())
        release(value);
      return {};
    }
    Scope inner{function.module, function.captured.get()};
    llvm::SaveAndRestore inScope(scope, &inner);
    llvm::SaveAndRestore reading(isAssigning, false);
    for (auto [parameter, fallback] :
         llvm::zip(function.definition->parameters, function.defaults)) {
      inner.own.insert(parameter.name);
      bind(parameter.name, fallback ? Candidates{{fallback}} : Candidates());
    }
    forEachWrittenName(function.definition->body, [&](StringRef name) { inner.own.insert(name); });
    follow(function.definition->body);
    add(inner.returned, function.memo);
    return results[&function] = inner.returned;
  }

  /// An entry of `sys.modules`.
  Candidates moduleNamed(const Expr &key) {
    Candidates found;
    if (key.text == "__name__")
      add(found, Object::ofModule(*scope->module));
    else if (!keyOf(key).empty())
      add(found, Object::ofImport({scope->module, key.text, ""}));
    return found;
  }

  Candidates visitCall(const Expr &expr) {
    StringRef name = lastNameOf(expr);
    Exprs given = expr.operands.drop_front();
    Object module = Object::ofModule(*scope->module);
    if (expr[0].kind == Expr::Kind::Name) {
      if (name == "exec" || name == "eval")
        change(module, "");
      if (name == "globals" || (isAmong(name, " vars locals ") && given.empty() && scope->locals))
        return {{module}};
      if (name == "vars" && !given.empty())
        return visit(*given[0]);
      if (name == "getattr" && given.size() > 1 && !keyOf(*given[1]).empty())
        return attributesOf(visit(*given[0]), keyOf(*given[1]));
      if (isAmong(name, " setattr delattr ") && given.size() > 1) {
        store(*given[0], keyOf(*given[1]), visit(*given.back()));
        return {};
      }
    }
    if (name == "get" && expr[0].kind == Expr::Kind::Attribute && isModuleTable(expr[0][0]) &&
        !given.empty())
      return moduleNamed(*given[0]);
    Candidates callees;
    {
      llvm::SaveAndRestore key(keyOfCall, given.empty() ? "" : keyOf(*given[0]));
      llvm::SaveAndRestore assigning(
          isAssigning,
          isAssigning || (scope == &outermost && expr[0].kind == Expr::Kind::Attribute &&
                          isAmong(name, " append extend insert update add pop clear ")));
      callees = visit(expr[0]);
    }
    Candidates arguments, result;
    for (const Expr *argument : given)
      add(arguments, visit(*argument));

    auto onlyReads = [&](const Candidate &callee) {
      const Object &value = callee.value;
      if (value.is(Kind::Class))
        return value.asClass()->module->isPrelude() || value.asClass()->isRecord;
      return value.is(Kind::Function) &&
             (value.function().mode == Mode::Kernel ||
              (value.function().module->isPrelude() && !value.function().captured &&
               !isAmong(name, " map reduce partial ")));
    };
    StringRef root = rootOf(expr).text;
    bool isRead = isReadingFunction(name) || isReadingMethod(name) ||
                  (!callees.empty() && llvm::all_of(callees, onlyReads)) ||
                  (callees.empty() && isAmong(root, " torch triton math "));
    for (const auto &[callee, isHeld] : callees) {
      bool isOwn = callee.is(Kind::Function) && !onlyReads({callee});
      isRead &= isHeld || !isOwn;
      if (isHeld)
        add(result, elementsOf({{callee, true}}));
      else if (!onlyReads({callee}))
        add(result, invoke(callee));
    }
    if (expr[0].kind == Expr::Kind::Attribute && scope->own.contains(root) &&
        isAmong(name, " append extend insert add "))
      bind(root, arguments, /*holds=*/true);
    else if (!isRead)
      release(arguments);
    // `list(x)` holds the elements of `x`, and `max(x)` is one of them.
    llvm::erase_if(arguments, [](const Candidate &c) { return c.value.is(Kind::Function); });
    add(result, elementsOf(arguments), /*holds=*/true);
    if (!isAmong(name, " list tuple dict set sorted reversed len zip enumerate deepcopy "))
      add(result, arguments);
    if (isAmong(name, " max min next getattr "))
      add(result, elementsOf(arguments));
    return result;
  }

  Candidates visit(const Expr &expr) {
    Deeper deeper(evaluator);
    Candidates found;
    if (!deeper)
      return found;
    switch (expr.kind) {
    case Expr::Kind::Name:
      return read(expr.text);
    case Expr::Kind::Attribute:
      return attributesOf(visit(expr[0]), expr.text);
    case Expr::Kind::Call:
      return visitCall(expr);
    case Expr::Kind::Subscript:
      visit(expr[1]);
      if (isModuleTable(expr[0]))
        return moduleNamed(expr[1]);
      for (const Candidate &owner : visit(expr[0])) {
        if (owner.value.is(Kind::Module) && !owner.isHeld)
          add(found, attributeOf(owner.value.module(), keyOf(expr[1])));
        else if (!owner.value.is(Kind::Function) || owner.isHeld)
          add(found, elementsOf({owner}), expr[1].kind == Expr::Kind::Slice);
        else
          add(found, owner.value); // A launch.
      }
      return found;
    case Expr::Kind::Lambda:
      follow(expr.function->body);
      return found;
    case Expr::Kind::Walrus:
      found = visit(expr[1]);
      assign(expr[0], found);
      return found;
    case Expr::Kind::ForClause:
      assign(expr[0], elementsOf(visit(expr[1])));
      return found;
    case Expr::Kind::ListComprehension:
    case Expr::Kind::SetComprehension:
    case Expr::Kind::DictComprehension:
      for (const Expr *clause : expr.operands.drop_front())
        visit(*clause);
      add(found, visit(expr[0]), /*holds=*/true);
      return found;
    case Expr::Kind::Binary: {
      const Expr *left = &expr;
      for (; left->kind == Expr::Kind::Binary; left = left->operands[0])
        add(found, elementsOf(visit((*left)[1])), /*holds=*/true);
      add(found, elementsOf(visit(*left)), /*holds=*/true);
      return expr.op >= Operator::Eq ? Candidates() : found;
    }
    case Expr::Kind::Chain:
      visit(expr[0][0]);
      for (const Expr *link : expr.operands)
        visit((*link)[1]);
      return found;
    case Expr::Kind::Starred:
    case Expr::Kind::DoubleStarred:
      return elementsOf(visit(expr[0]));
    case Expr::Kind::Conditional:
      visit(expr[0]);
      add(found, visit(expr[1]));
      add(found, visit(expr[2]));
      return found;
    default:
      break;
    }
    bool isDisplay = expr.kind >= Expr::Kind::Tuple && expr.kind <= Expr::Kind::Dict;
    for (const Expr *operand : expr.operands)
      if (operand)
        add(found, visit(*operand), isDisplay);
    bool isText = expr.kind == Expr::Kind::Joined || expr.kind == Expr::Kind::Unary;
    return isText ? Candidates() : found;
  }

  void followOne(const Stmt &stmt) {
    Candidates values = stmt.value ? visit(*stmt.value) : Candidates();
    for (const Expr *expr : stmt.kind == Stmt::Kind::Declare ? Exprs() : stmt.extras)
      add(values, visit(*expr));
    for (const Expr *decorator : stmt.decorators)
      for (const Candidate &callee : visit(*decorator))
        invoke(callee.value);
    for (const Alias &alias : stmt.aliases) {
      bool isFrom = stmt.kind == Stmt::Kind::ImportFrom;
      Import import{scope->module,
                    isFrom            ? stmt.name
                    : alias.isRenamed ? alias.path
                                      : alias.name,
                    isFrom ? alias.path : ""};
      llvm::SaveAndRestore near(isAssigning,
                                scope == &outermost && !scope->module->isPrelude() &&
                                    scope->module->program->isNear(*scope->module, import.path));
      bind(alias.name, {{Object::ofImport(import)}});
    }
    switch (stmt.kind) {
    case Stmt::Kind::Global:
    case Stmt::Kind::Nonlocal:
      for (const Expr *name : stmt.targets)
        scope->outer.insert(name->text);
      return;
    case Stmt::Kind::Return:
      return add(scope->returned, values);
    case Stmt::Kind::Def:
      return follow(isJit(stmt) ? Suite() : stmt.function->body);
    case Stmt::Kind::Class:
      return follow(stmt.body);
    case Stmt::Kind::For:
      return assign(*stmt.targets[0], elementsOf(values));
    case Stmt::Kind::Update: {
      for (const auto &[value, isHeld] : visit(*stmt.targets[0]))
        if (!isHeld && value.isMutable())
          change(value, "");
      Candidates held;
      add(held, elementsOf(values), /*holds=*/true);
      return assign(*stmt.targets[0], held);
    }
    default:
      for (const Expr *target : stmt.targets)
        assign(*target, values);
    }
  }

  void follow(Suite suite) {
    Deeper deeper(evaluator);
    // A second round carries a value to the statements of a loop that come before its assignment.
    bool loops = false;
    for (int round = 0; deeper && round <= (loops && !isRepeating ? 1 : 0); ++round) {
      llvm::SaveAndRestore repeating(isRepeating, isRepeating || round > 0);
      forEachStatement(suite, [&](const Stmt &stmt) {
        loops |= stmt.kind == Stmt::Kind::For || stmt.kind == Stmt::Kind::While;
        if (evaluator.charge(1))
          followOne(stmt);
      });
    }
  }

  Evaluator &evaluator;
  Frame &frame;
  Failure cause;
  Object unknown;
  Scope outermost;
  Scope *scope = &outermost;
  bool isAssigning = false;
  bool isRepeating = false;
  StringRef keyOfCall; ///< The first argument of the method in hand, if it is a string.
  llvm::DenseMap<const Function *, Candidates> results;
  llvm::DenseSet<const void *> released;
  Objects kept; ///< So that no address in those two is used twice.
};

void Evaluator::skip(const Stmt &stmt) {
  HostLock lock = lockHost();
  frame->position = stmt.position;
  Effects(*this).skip(stmt);
}

Object Evaluator::skip(const Expr &expr) {
  HostLock lock = lockHost();
  return Effects(*this).skip(expr);
}

Object Evaluator::evalOrSkip(const Expr &expr) {
  if (failure)
    return {};
  Object value = eval(expr);
  bool goesOn = failure && failure->kind == Failure::Kind::HostOnly && frame->mode == Mode::Host &&
                frame->tryDepth == 0;
  return goesOn ? skip(expr) : value;
}

void Evaluator::release(const Object &value, Failure cause) {
  if (failure)
    return;
  failure = std::move(cause);
  Effects(*this).release(value);
}

void Evaluator::forgetGlobals(Module &module, const Object &unknown) {
  if (module.isPrelude())
    return;
  Namespace &space = enter(module);
  space.others = unknown;
  for (auto &[name, value] : space.globals) {
    // The language's own names are taken to stay what they are.
    bool isBuiltIn =
        value.is(Kind::Import) && findPreludeModule(value.import().path.split('.').first);
    if (!value || isBuiltIn || value.is(Kind::Unknown))
      continue;
    Failure cause = unknown.failure();
    cause.candidates = {value};
    if (value.isMutable() && !value.doubt())
      value.forget(unknown);
    value = Object::unknown(std::move(cause));
  }
}

} // namespace nereid::frontend
