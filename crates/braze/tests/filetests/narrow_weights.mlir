// Constant int4 weights are kept eight to a word, and are shifted out, scaled and multiplied in registers.
// MACHINE avx512
// CHECK plan has `Parameter({*}), 131072 bytes`
// CHECK plan has `arena of 0 bytes`
// CHECK plan has `Vector(64)) {*} Reduce unrolled)`
// CHECK loops has `prefetch`
func.func @main(%x: tensor<1x1024xf32>, %q: tensor<16x64x256xi4> {jax.const = true}, %scale: tensor<16x256xf32> {jax.const = true}) -> tensor<1x256xf32> {
  %0 = stablehlo.convert %q : (tensor<16x64x256xi4>) -> tensor<16x64x256xf32>
  %1 = stablehlo.broadcast_in_dim %scale, dims = [0, 2] : (tensor<16x256xf32>) -> tensor<16x64x256xf32>
  %2 = stablehlo.multiply %0, %1 : tensor<16x64x256xf32>
  %3 = stablehlo.reshape %2 : (tensor<16x64x256xf32>) -> tensor<1024x256xf32>
  %4 = stablehlo.dot_general %x, %3, contracting_dims = [1] x [0] : (tensor<1x1024xf32>, tensor<1024x256xf32>) -> tensor<1x256xf32>
  return %4 : tensor<1x256xf32>
}
