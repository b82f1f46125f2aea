// The scale of a batch norm is prepared, and the bias, which costs nothing to read, is not.
// CHECK plan lacks `rsqrt`
// CHECK plan has `Parameter(3), 256 bytes`
// CHECK plan has `Parameter(4), 256 bytes`
// CHECK plan lacks `Parameter(5)`
func.func @main(%x: tensor<32x64xf32>, %variance: tensor<64xf32> {jax.const = true}, %gamma: tensor<64xf32> {jax.const = true}, %beta: tensor<64xf32> {jax.const = true}) -> tensor<32x64xf32> {
  %0 = stablehlo.rsqrt %variance : tensor<64xf32>
  %1 = stablehlo.multiply %0, %gamma : tensor<64xf32>
  %scale = stablehlo.broadcast_in_dim %1, dims = [1] : (tensor<64xf32>) -> tensor<32x64xf32>
  %bias = stablehlo.broadcast_in_dim %beta, dims = [1] : (tensor<64xf32>) -> tensor<32x64xf32>
  %2 = stablehlo.multiply %x, %scale : tensor<32x64xf32>
  %3 = stablehlo.add %2, %bias : tensor<32x64xf32>
  return %3 : tensor<32x64xf32>
}
