#ifndef NEREID_TILE_OPS
#define NEREID_TILE_OPS

include "dialects/tile/TileBase.td"

def Tile_KernelOp : Tile_Op<"kernel", [IsolatedFromAbove, SingleBlock, NoTerminator]> {
  let summary = "An entry point";
  let description = [{
    The block's arguments are the run-time parameters. `divisors` gives for each a power of two
    that divides its value, or its address in bytes.

    ```mlir
    tile.kernel "fill" divisors [16, 1] {
    ^bb0(%out: !tile.ptr<f32>, %value: f32):
      tile.store %out, %value : !tile.ptr<f32>, f32
    }
    ```
  }];
  let arguments = (ins StrAttr:$symbol, DenseI32ArrayAttr:$divisors);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$symbol `divisors` $divisors attr-dict-with-keyword $bodyRegion";
  let hasVerifier = 1;
}

class Tile_GridOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<2>]>:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict";
}
def Tile_ProgramIdOp : Tile_GridOp<"program_id"> {
  let summary = "This program's position along an axis of the grid";
  let description = [{ Example: `%row = tile.program_id 0` }];
}
def Tile_NumProgramsOp : Tile_GridOp<"num_programs"> {
  let summary = "The grid's size along an axis";
  let description = [{ Example: `%rows = tile.num_programs 0` }];
}

// Shapes

def Tile_IotaOp : Tile_Op<"iota", [Pure]> {
  let summary = "The tile 0, 1, 2, ...";
  let description = [{ Example: `%i = tile.iota : tensor<64xi32>` }];
  let results = (outs 1DTensorOf<[I32]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

class Tile_UnaryOp<string mnemonic, Type from, Type to, list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat([Pure], traits)> {
  let arguments = (ins from:$source);
  let results = (outs to:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Tile_SplatOp : Tile_UnaryOp<"splat", Tile_Element, Tile_Tile, [SameOperandsAndResultElementType]> {
  let summary = "A tile whose every element is one scalar";
  let description = [{ Example: `%t = tile.splat %x : f32 -> tensor<64xf32>` }];
}

def Tile_BroadcastOp
    : Tile_UnaryOp<"broadcast", Tile_Tile, Tile_Tile, [SameOperandsAndResultElementType]> {
  let summary = "Repeats a tile along its sides of length one; the rank stays";
  let description = [{ Example: `%t = tile.broadcast %row : tensor<1x8xf32> -> tensor<4x8xf32>` }];
  let hasVerifier = 1;
}

def Tile_ReshapeOp
    : Tile_UnaryOp<"reshape", Tile_Tile, Tile_Tile, [SameOperandsAndResultElementType]> {
  let summary = "The same elements in row-major order under another shape";
  let description = [{ Example: `%row = tile.reshape %x : tensor<8xf32> -> tensor<1x8xf32>` }];
  let hasVerifier = 1;
}

def Tile_PermuteOp : Tile_Op<"permute", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Reorders dimensions: result dimension `d` is source dimension `order[d]`";
  let description = [{ Example: `%t = tile.permute %x [1, 0] : tensor<4x8xf32> -> tensor<8x4xf32>` }];
  let arguments = (ins Tile_Tile:$source, DenseI32ArrayAttr:$order);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source $order attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_JoinOp : Tile_Op<"join", [Pure, SameTypeOperands]> {
  let summary = "Stacks two tiles along a new last dimension of length two";
  let description = [{ Example: `%t = tile.join %a, %b : tensor<8xf32> -> tensor<8x2xf32>` }];
  let arguments = (ins Tile_Tile:$lhs, Tile_Tile:$rhs);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_SplitOp : Tile_Op<"split", [Pure, AllTypesMatch<["lhs", "rhs"]>]> {
  let summary = "Undoes `tile.join`; the source has rank two or more";
  let description = [{ Example: `%a, %b = tile.split %t : tensor<8x2xf32> -> tensor<8xf32>` }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$lhs, Tile_Tile:$rhs);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($lhs)";
  let hasVerifier = 1;
}

def Tile_GatherOp : Tile_Op<"gather", [Pure]> {
  let summary = "Picks elements of a tile along one axis";
  let description = [{
    `result[i][j] = source[indices[i][j]][j]` for axis 0. The other sides of `source` and
    `indices` are equal. An index out of range picks an unspecified element.
    Example: `%t = tile.gather %x[%i] along 0 : (tensor<8xf32>, tensor<4xi32>) -> tensor<4xf32>`
  }];
  let arguments = (ins Tile_Tile:$source, RankedTensorOf<[I32]>:$indices, I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source `[` $indices `]` `along` $axis attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

// Elementwise ops beyond `arith`

def Tile_AddPtrOp : Tile_Op<"addptr", [Pure, Elementwise, SameOperandsAndResultShape,
                                       AllTypesMatch<["pointer", "result"]>]> {
  let summary = "Moves a pointer by a signed number of elements";
  let description = [{
    The result is unspecified if the arithmetic that gave a 32-bit offset overflowed.
    Example: `%q = tile.addptr %p, %i : !tile.ptr<f32>, i32`
  }];
  let arguments = (ins Tile_Pointers:$pointer, Tile_Offsets:$offset);
  let results = (outs Tile_Pointers:$result);
  let assemblyFormat = "$pointer `,` $offset attr-dict `:` type($pointer) `,` type($offset)";
  let builders = [OpBuilder<(ins "::mlir::Value":$pointer, "::mlir::Value":$offset), [{
    build($_builder, $_state, pointer.getType(), pointer, offset);
  }]>];
}

def Tile_PtrCastOp : Tile_UnaryOp<"ptr_cast", Tile_Value, Tile_Value, [Elementwise]> {
  let summary = "Keeps an address while changing between pointer types, or to or from `i64`";
  let description = [{ Example: `%address = tile.ptr_cast %p : !tile.ptr<f32> -> i64` }];
}

def Tile_FpCastOp : Tile_Op<"fp_cast", [Pure, Elementwise]> {
  let summary = "Converts between any two float types";
  let description = [{
    Rounds to nearest even unless `towardZero` is set. A result of 8 bits saturates to its
    largest finite value. `arith.extf` and `arith.truncf` are not used, and fp8 values take part
    in no arithmetic other than `tile.dot`.
    Example: `%half = tile.fp_cast %x : f32 -> f16`
  }];
  let arguments = (ins Tile_Floats:$source, UnitAttr:$towardZero);
  let results = (outs Tile_Floats:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Tile_MathOp : Tile_Op<"math", [Pure, Elementwise]> {
  let summary = "A named mathematical function";
  let description = [{
    `dialects/tile/MathFunctions.h` lists the names and their types.
    Example: `tile.math "exp2"(%x) : (tensor<64xf32>) -> tensor<64xf32>`
  }];
  let arguments = (ins StrAttr:$function, Variadic<Tile_Value>:$inputs);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$function `(` $inputs `)` attr-dict `:` functional-type(operands, results)";
}

def Tile_HintOp : Tile_Op<"hint", [Pure, Elementwise, AllTypesMatch<["source", "result"]>]> {
  let summary = "The source's promise about a value, with one power of two for each dimension";
  let description = [{
    `multipleof`: the first element of each contiguous run is a multiple (for a pointer, in bytes).
    `contiguous`, `constant`: aligned runs of that length count up by one, or are equal.
    A scalar has one entry. A false promise makes the kernel undefined.
    Example: `%start = tile.hint multipleof %x [16] : i32`
  }];
  let arguments = (ins Tile_Value:$source, Tile_HintKind:$kind, DenseI32ArrayAttr:$values);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$kind $source $values attr-dict `:` type($source)";
}

def Tile_InlineAsmOp : Tile_Op<"inline_asm", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "The user's assembly, applied to `pack` elements at a time";
  let description = [{
    Operands and results have one shape. Elements narrower than 32 bits are packed into 32-bit
    registers, as in Triton.
    Example: `%id = tile.inline_asm() {assembly = "mov.u32 $0, %smid;", constraints = "=r", pack = 1 : i32} : () -> i32`
  }];
  let arguments = (ins Variadic<Tile_Value>:$inputs, StrAttr:$assembly, StrAttr:$constraints,
                       I32Attr:$pack, UnitAttr:$pure);
  let results = (outs Variadic<Tile_Value>:$outputs);
  let assemblyFormat = "`(` $inputs `)` attr-dict `:` functional-type(operands, results)";
}

// Products and reductions

def Tile_DotOp : Tile_Op<"dot", [Pure, AllTypesMatch<["accumulator", "result"]>]> {
  let summary = "`accumulator + lhs @ rhs`, with an optional leading batch dimension";
  let description = [{
    The operands have one element type, or two fp8 types. The accumulator is `i32` for `i8`,
    `f64` for `f64`, and `f32` otherwise. The order of the sum is unspecified.

    Two optional attributes describe padding. From `depth` on along K, both operands are zero. From
    `columns` on, nothing depends on the result, which is unspecified there.

    With two `scales`, each operand is first multiplied by its own. A scale has its operand's shape,
    but one element for each block along K, and is a float or an `i8` that means `2^(x - 127)`, with
    255 for NaN. The operands are then any two of fp8, `f16`, `bf16` and `i8`, which holds two
    neighbours along K in OCP's E2M1, the first in the low bits.

    ```mlir
    %d = tile.dot ieee %a, %b, %c : tensor<16x32xf16>, tensor<32x8xf16> -> tensor<16x8xf32>
    %e = tile.dot ieee %x, %w, %c scales(%s, %t : tensor<16x2xi8>, tensor<2x8xi8>)
        : tensor<16x64xf8E4M3FN>, tensor<32x8xi8> -> tensor<16x8xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$lhs, Tile_Tile:$rhs, Tile_Tile:$accumulator,
                       Variadic<Tile_Tile>:$scales, Tile_Precision:$precision,
                       OptionalAttr<I32Attr>:$depth, OptionalAttr<I32Attr>:$columns);
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$lhs, "::mlir::Value":$rhs,
                                 "::mlir::Value":$accumulator, "Precision":$precision,
                                 CArg<"::mlir::ValueRange", "{}">:$scales), [{
    build($_builder, $_state, type, lhs, rhs, accumulator, scales, precision, nullptr, nullptr);
  }]>];
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $precision $lhs `,` $rhs `,` $accumulator (`scales` `(` $scales^ `:` type($scales) `)`)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let extraClassDeclaration = [{
    bool isScaled() { return !getScales().empty(); }
    /// Whether operand 0 or 1 holds two elements in each byte.
    bool isPacked(unsigned side) {
      return isScaled() && ::mlir::getElementTypeOrSelf(getOperand(side)).isInteger(8);
    }
  }];
  let hasVerifier = 1;
}

def Tile_ReduceOp : Tile_Op<"reduce", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Combines the elements along an axis, which the results lack";
  let description = [{
    The region takes one scalar of each input for the left side, then for the right, and yields
    their combination. It must be associative and commutative, and free of memory effects. It may
    use scalars from outside, and `scf.if`. Inputs of rank one give scalars.

    ```mlir
    %total = tile.reduce %x along 0 : (tensor<64xf32>) -> f32 {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      tile.yield %sum : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$inputs, I32Attr:$axis);
  let results = (outs Variadic<Tile_Value>:$outputs);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = "$inputs `along` $axis attr-dict `:` functional-type(operands, results) $combiner";
  let hasVerifier = 1;
}

def Tile_ScanOp : Tile_Op<"scan", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Inclusive running combination along an axis";
  let description = [{
    The region is as in `tile.reduce`, but need not be commutative: its left side is always the
    part that the scan met first.
    Example: `%sums = tile.scan %x along 0 : (tensor<64xf32>) -> tensor<64xf32> { ... }`
  }];
  let arguments = (ins Variadic<Tile_Tile>:$inputs, I32Attr:$axis, UnitAttr:$reverse);
  let results = (outs Variadic<Tile_Tile>:$outputs);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = "$inputs `along` $axis attr-dict `:` functional-type(operands, results) $combiner";
  let hasVerifier = 1;
}

def Tile_YieldOp : Tile_Op<"yield", [Pure, Terminator, ParentOneOf<["ReduceOp", "ScanOp"]>]> {
  let summary = "Ends a combiner";
  let description = [{ Example: `tile.yield %sum : f32` }];
  let arguments = (ins Variadic<Tile_Element>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

// Memory

def Tile_LoadOp : Tile_Op<"load", [AttrSizedOperandSegments,
                                   DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Reads one element through each pointer";
  let description = [{
    Where `mask` is false nothing is read and the result is `other`, or zero.
    Example: `%x = tile.load %p if %inside : !tile.ptr<f32>, i1 -> f32`
  }];
  let arguments = (ins Tile_Pointers:$pointer, Optional<Tile_Bools>:$mask, Optional<Tile_Value>:$other,
                       DefaultValuedAttr<Tile_CacheHint, "CacheHint::Normal">:$cache,
                       UnitAttr:$isVolatile);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $pointer (`if` $mask^)? (`else` $other^)? attr-dict `:` type($pointer) (`,` type($mask)^)?
    (`else` type($other)^)? `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store", [MemoryEffects<[MemWrite]>]> {
  let summary = "Writes one element through each pointer whose mask is true";
  let description = [{ Example: `tile.store %p, %x if %inside : !tile.ptr<f32>, f32, i1` }];
  let arguments = (ins Tile_Pointers:$pointer, Tile_Value:$value, Optional<Tile_Bools>:$mask,
                       DefaultValuedAttr<Tile_CacheHint, "CacheHint::Normal">:$cache);
  let assemblyFormat = "$pointer `,` $value (`if` $mask^)? attr-dict `:` type($pointer) `,` type($value) (`,` type($mask)^)?";
  let hasVerifier = 1;
}

def Tile_AtomicOp : Tile_Op<"atomic", [MemoryEffects<[MemRead, MemWrite]>,
                                       AllTypesMatch<["value", "result"]>]> {
  let summary = "Updates each unmasked element once, atomically, and gives its old value";
  let description = [{
    A `load` ignores `value` and writes nothing. A `store` reads nothing and gives zero.
    Example: `%old = tile.atomic add relaxed device %p, %x : !tile.ptr<i32>, i32`
  }];
  let arguments = (ins Tile_AtomicKind:$kind, Tile_Pointers:$pointer, Tile_Value:$value,
                       Optional<Tile_Bools>:$mask, Tile_Ordering:$ordering, Tile_Scope:$scope);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $kind $ordering $scope $pointer `,` $value (`if` $mask^)? attr-dict
    `:` type($pointer) `,` type($value) (`,` type($mask)^)?
  }];
  let hasVerifier = 1;
}

def Tile_CompareSwapOp : Tile_Op<"compare_swap", [MemoryEffects<[MemRead, MemWrite]>,
                                                  AllTypesMatch<["expected", "value", "result"]>]> {
  let summary = "Writes `value` where memory holds the bits of `expected`, and gives the old value";
  let description = [{ Example: `%old = tile.compare_swap acqrel device %p, %zero, %one : !tile.ptr<i32>, i32` }];
  let arguments = (ins Tile_Pointers:$pointer, Tile_Value:$expected, Tile_Value:$value,
                       Tile_Ordering:$ordering, Tile_Scope:$scope);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $ordering $scope $pointer `,` $expected `,` $value attr-dict `:` type($pointer) `,` type($value)
  }];
}

def Tile_BarrierOp : Tile_Op<"barrier", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Orders all of this program's earlier memory accesses before all later ones";
  let description = [{ Example: `tile.barrier` }];
  let assemblyFormat = "attr-dict";
}

def Tile_ClockOp : Tile_Op<"clock", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "The device's time in nanoseconds, from an unspecified start";
  let description = [{
    All threads get the same reading, so a loop may end on it. Example: `%now = tile.clock`
  }];
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict";
}

// Launches that overlap

def Tile_AwaitLaunchOp : Tile_Op<"await_launch", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Waits until the launch before this one has ended, and its stores can be seen";
  let description = [{
    Only a dependent launch starts sooner than that. Example: `tile.await_launch`
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_AdmitLaunchOp : Tile_Op<"admit_launch", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Lets a dependent launch start, once every program has come here or ended";
  let description = [{ It says nothing about memory. Example: `tile.admit_launch` }];
  let assemblyFormat = "attr-dict";
}

// Debugging

def Tile_PrintOp : Tile_Op<"print", [MemoryEffects<[MemWrite]>]> {
  let summary = "Logs a text, once for each element of the value if there is one";
  let description = [{ Example: `tile.print "x is", %x : f32` }];
  let arguments = (ins StrAttr:$text, Optional<Tile_Value>:$value, UnitAttr:$isUnsigned,
                       UnitAttr:$hexadecimal);
  let assemblyFormat = "$text (`,` $value^ `:` type($value))? attr-dict";
}

def Tile_AssertOp : Tile_Op<"assert", [MemoryEffects<[MemWrite]>]> {
  let summary = "Makes the launch fail with a text if any element is false";
  let description = [{ Example: `tile.assert %inside, "out of range" : i1` }];
  let arguments = (ins Tile_Bools:$condition, StrAttr:$text);
  let assemblyFormat = "$condition `,` $text attr-dict `:` type($condition)";
}

// Views

def Tile_ViewOp : Tile_Op<"view", [Pure, AttrSizedOperandSegments]> {
  let summary = "The pointers of a strided box: `base + sum(strides[d] * i[d])`";
  let description = [{
    Along each dimension the positions from `starts[d]`, or 0, and below `counts[d]` are inside the
    box. Both are from 0 to the side. An access through a view treats the rest as masked off.

    One dimension may be *indexed*: its position `i` adds `offsets[i]` to the address. That is how
    gathered rows and pages are named. Strides and offsets count elements.

    ```mlir
    %rows = tile.view %base strides [%zero, %one] counts [%m, %k] indexed 0 by %offsets : tensor<64xi64>
        : !tile.ptr<f16> -> tensor<64x32x!tile.ptr<f16>>
    ```
  }];
  let arguments = (ins Tile_PointerType:$base, Variadic<I64>:$strides, Variadic<I32>:$counts,
                       Variadic<I32>:$starts, Optional<1DTensorOf<[I64]>>:$offsets,
                       OptionalAttr<I32Attr>:$indexed);
  let results = (outs RankedTensorOf<[Tile_PointerType]>:$result);
  let assemblyFormat = [{
    $base `strides` `[` $strides `]` `counts` `[` $counts `]` (`starts` `[` $starts^ `]`)?
    (`indexed` $indexed^ `by` $offsets `:` type($offsets))?
    attr-dict `:` qualified(type($base)) `->` type($result)
  }];
  let hasVerifier = 1;
}

#endif
