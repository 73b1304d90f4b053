// What the prelude's models of `os`, `enum`, `collections` and the like cannot say in Python.
#include "compiler/frontend/builtins/Native.h"

using llvm::StringRef;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

Object findAttribute(Call &call) {
  Object value = call.evaluator.findAttribute(call[0], call.string(1));
  return Object::ofTuple(value ? Objects{value} : Objects());
}

Object setAttribute(Call &call) {
  call.evaluator.setAttribute(call[0], call.string(1), call[2]);
  return Object::none();
}

Object setVariable(Call &call) {
  if (!call[1].isNone())
    call.string(1);
  if (StringRef name = call.string(0); !call.failed())
    call.evaluator.setEnvironmentVariable(name, call[1]);
  return Object::none();
}

Object importModule(Call &call) {
  if (call.string(0).starts_with("."))
    return call.evaluator.failHostOnly("cannot evaluate a relative import by name");
  return call.evaluator.importModule(call.evaluator.currentProgram().main(), call.string(0));
}

Object memoize(Call &call) {
  if (!call[0].is(Kind::Function))
    return call.evaluator.failHostOnly("cannot cache " + describe(call[0]));
  Function function = call[0].function();
  if (function.mode == Mode::Host)
    function.memo = Object::ofItems(Kind::Dict, {});
  return Object::ofFunction(std::move(function));
}

bool descends(const Class &type, const Class &ancestor) {
  return type.isSameAs(ancestor) || llvm::any_of(type.bases, [&](const Object &base) {
           return base.is(Kind::Class) && descends(*base.asClass(), ancestor);
         });
}

Object isInstanceOf(Call &call) {
  const Class *type = call[0].memberOf() ? call[0].memberOf() : call[0].instanceOf();
  if (!call[1].is(Kind::Class))
    return call.evaluator.failHostOnly("cannot tell the instances of " + describe(call[1]));
  const Class &wanted = *call[1].asClass();
  return Object::ofBool((type && descends(*type, wanted)) ||
                        (wanted.module->isPrelude() && typeNameOf(call[0]) == wanted.name));
}

StringRef keep(Class &type, const Object &text) {
  return type.texts.emplace_back(Object::ofString(format(text, false))).string();
}

/// From the first two arguments: its name, and its module's name or None.
Class describeClass(Call &call) {
  Class type{.module = &call.evaluator.currentProgram().main(), .isDescribed = true};
  type.name = keep(type, call[0]);
  type.origin = call[1].isNone() ? "" : call.string(1).str();
  return type;
}

Object makeRecord(Call &call) {
  Class type = describeClass(call);
  type.isRecord = true;
  type.isTuple = call.flag(4);
  for (const Object &field : call[2].items())
    type.fields.push_back(keep(type, field));
  for (size_t index = 0; index < call[3].items().size(); index += 2)
    type.attributes[keep(type, call[3][index])] = call[3][index + 1];
  return Object::ofClass(std::move(type));
}

Object makeEnum(Call &call) {
  Class type = describeClass(call);
  type.isEnum = true;
  type.bases = call[2].items();
  for (size_t index = 0; index < call[3].items().size(); index += 2)
    call.evaluator.addMember(type, keep(type, call[3][index]), call[3][index + 1]);
  return Object::ofClass(std::move(type));
}

Object makeAggregate(Call &call) {
  if (!call[0].is(Kind::Class) || !call[0].asClass()->definition)
    return call.expected(0, "a class", call[0]);
  return call.evaluator.makeAggregate(*call[0].asClass());
}

Object assemble(Call &call) {
  if (!call[0].is(Kind::Class) || call[0].asClass()->fields.size() != call[1].items().size())
    return call.expected(0, "a class with those fields", call[0]);
  return Object::ofItems(Kind::Tuple, call[1].items(), call[0].asClass());
}

Object fieldsOf(Call &call) {
  if (!isAggregate(call[0]))
    return Object::none();
  Objects pairs;
  for (auto [name, value] : llvm::zip(call[0].instanceOf()->fields, call[0].items()))
    llvm::append_values(pairs, Object::ofString(name.str()), value);
  return Object::ofTuple(
      {Object::ofClass(call[0].classOf()), Object::ofItems(Kind::Dict, std::move(pairs))});
}

constexpr NamedNative kNatives[] = {
    {"find_attribute", findAttribute},
    {"setattr", setAttribute},
    {"find_variable", [](Call &call) { return call.evaluator.findVariable(call.string(0)); }},
    {"set_variable", setVariable},
    {"import_module", importModule},
    {"host_only",
     [](Call &call) {
       return call.evaluator.failHostOnly("cannot evaluate '" + call.string(0) +
                                          "' without running Python");
     }},
    {"triton_version",
     [](Call &call) {
       return Object::ofString(call.evaluator.currentProgram().options().tritonVersion.text);
     }},
    {"follows", [](Call &call) { return Object::ofBool(call.evaluator.follows(call.integer(0))); }},
    {"has_tensors", [](Call &call) { return Object::ofBool(call.evaluator.tensors() != nullptr); }},
    {"make_aggregate", makeAggregate},
    {"assemble", assemble},
    {"fields_of", fieldsOf},
    {"memoize", memoize},
    {"is_instance_of", isInstanceOf},
    {"make_record", makeRecord},
    {"make_enum", makeEnum},
};

} // namespace

llvm::ArrayRef<NamedNative> hostNatives() { return kNatives; }

} // namespace nereid::frontend
