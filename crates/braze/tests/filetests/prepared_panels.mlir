// A constant matrix is packed ahead, so no tile copies a panel of it, and a call reads only what was prepared.
// CHECK plan has `Parameter(2), 1048576 bytes`
// CHECK plan lacks `Parameter(1)`
// CHECK plan has `arena of 0 bytes`
// CHECK plan has 1 `nest `
func.func @main(%x: tensor<48x256xf32>, %w: tensor<1024x256xf32> {jax.const = true}) -> tensor<48x1024xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [1] : (tensor<48x256xf32>, tensor<1024x256xf32>) -> tensor<48x1024xf32>
  return %0 : tensor<48x1024xf32>
}
