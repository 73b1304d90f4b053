#ifndef NEREID_TILE_BASE
#define NEREID_TILE_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::nereid::tile";
  let summary = "What a kernel means, with no layout and no chip";
  let description = [{
    A kernel is one program of a grid. Its values are scalars and tiles: ranked tensors of rank
    one or more whose sides are powers of two. Arithmetic is `arith` and control flow is `scf`.
    Integers are signless, operands of an elementwise op have one shape, and a constant tile is a
    `tile.splat` of a scalar constant. An `scf.for` has a positive step.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect"];
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

def Tile_PointerType : TypeDef<Tile_Dialect, "Pointer"> {
  let mnemonic = "ptr";
  let summary = "an address in global memory";
  let description = [{ The pointee is an integer of 8 to 64 bits or a float: `!tile.ptr<f16>`. }];
  let parameters = (ins "::mlir::Type":$pointee);
  let assemblyFormat = "`<` $pointee `>`";
  let builders = [TypeBuilderWithInferredContext<(ins "::mlir::Type":$pointee), [{
    return $_get(pointee.getContext(), pointee);
  }]>];
}

class Tile_ScalarOrTileOf<list<Type> types>
    : AnyTypeOf<!listconcat(types, [RankedTensorOf<types>])>;
def Tile_Element : AnyTypeOf<[AnySignlessInteger, AnyFloat, Tile_PointerType]>;
def Tile_Tile : RankedTensorOf<[Tile_Element]>;
def Tile_Value : Tile_ScalarOrTileOf<[Tile_Element]>;
def Tile_Pointers : Tile_ScalarOrTileOf<[Tile_PointerType]>;
def Tile_Bools : Tile_ScalarOrTileOf<[I1]>;
def Tile_Floats : Tile_ScalarOrTileOf<[AnyFloat]>;
def Tile_Offsets : Tile_ScalarOrTileOf<[I32, I64]>;

class Tile_Enum<string name, string summary, list<string> names>
    : I32EnumAttr<name, summary, !foreach(i, !range(names),
                                          I32EnumAttrCase<names[i], i, !tolower(names[i])>)> {
  let cppNamespace = "::nereid::tile";
}

def Tile_CacheHint : Tile_Enum<"CacheHint", "how long to keep a line",
    ["Normal", "BypassL1", "Streaming", "WriteThrough", "EvictFirst", "EvictLast"]>;
def Tile_Ordering : Tile_Enum<"Ordering", "memory ordering",
    ["Relaxed", "Acquire", "Release", "AcqRel"]>;
def Tile_Scope : Tile_Enum<"Scope", "who observes an atomic", ["Program", "Device", "System"]>;
def Tile_AtomicKind : Tile_Enum<"AtomicKind", "atomic operation",
    ["Add", "FAdd", "And", "Or", "Xor", "Max", "Min", "UMax", "UMin", "FMax", "FMin", "Exchange",
     "Load", "Store"]>;
def Tile_Precision : Tile_Enum<"Precision", "how a float32 product may round its operands",
    ["Ieee", "Tf32"]>;
def Tile_HintKind : Tile_Enum<"HintKind", "what a hint promises",
    ["MultipleOf", "Contiguous", "Constant"]>;

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

#endif
